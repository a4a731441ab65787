#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "collector/views/call_stream.h"
#include "collector/views/overview.h"

namespace lockstep {

// Takes a job's labels, source text, exception messages, folders and names of hosts and jobs out of
// what is reported. Numbered stand-ins such as "<key 1>" keep equal things equal. One that is not
// enabled changes nothing.
class Redactor : public CallObserver {
 public:
  explicit Redactor(bool enabled) : enabled_(enabled) {}

  void OnEnter(const Track& track, uint64_t position, const EnteredCall& entered) override;
  void OnFinish(const Process&, uint64_t, Micros) override {}

  bool enabled() const { return enabled_; }
  std::string Host(const std::string& host);
  std::string Job(const std::string& job);
  // As NameEnd.
  std::string End(const Process& process) const;
  void Apply(CodeLine& code) const;
  void Apply(CallFacts& facts) const;
  void Apply(Overview& overview);
  // The redactor must have observed the calls of `model`, which was read from `paths`.
  void Apply(Report& report, const Model& model, const std::vector<std::filesystem::path>& paths);

 private:
  // Longest first, so that a text is tried before its own beginning.
  struct LongestFirst {
    bool operator()(const std::string& a, const std::string& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };
  using StandIns = std::map<std::string, std::string, LongestFirst>;

  void Apply(Finding& finding);
  void Clear(std::string& sentence);
  std::string WithoutKeys(const std::string& sentence);
  std::string WithoutCounters(const std::string& sentence);
  size_t EndOfKey(const std::string& sentence, size_t start) const;

  const bool enabled_;
  StandIns hosts_;
  StandIns jobs_;
  StandIns keys_;
  StandIns counters_;
  StandIns endings_;  // "raised KeyError at train.py:7: MESSAGE", and the same without it.
  // Sentences put keys in quotes, so only keys that hold a quote must be known to be found.
  std::set<std::string, LongestFirst> keys_with_quotes_;
};

}  // namespace lockstep
