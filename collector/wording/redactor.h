#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "collector/model/secret.h"
#include "collector/model/testimony.h"
#include "collector/wording/finding.h"

namespace lockstep {

// The one way by which a job's keys, counters, messages, source text, folders and names of hosts
// and jobs get into a report. When it is enabled, numbered stand-ins such as "<key 1>" take their
// place, and keep equal things equal.
class Redactor {
 public:
  explicit Redactor(bool enabled = false) : enabled_(enabled) {}

  bool enabled() const { return enabled_; }

  std::string Key(const Secret& key);                      // 'roi_acc', with the quotes
  std::string Counter(const Secret& name, int64_t value);  // step=7
  std::string Value(const TestedValue& value);             // len(boxes) = 0
  std::string Variable(const Secret& name) const;
  std::string Headline(const Secret& message) const;  // Its first line or sentence, or empty.
  CitedSite::Labels Labels(const std::vector<Label>& labels) const;
  std::string Host(const std::string& host);
  std::string Job(const std::string& job);
  std::string Test(const Secret& test);
  LogLine Line(const Quote& quote);
  void Apply(CodeLine& code) const;

  // For a source's own remark on files that were read from `paths`. It has no keys, and no fields.
  std::string Remark(const std::string& remark,
                     const std::vector<std::filesystem::path>& paths) const;

 private:
  using StandIns = std::map<std::string, std::string>;

  const bool enabled_;
  StandIns hosts_;
  StandIns jobs_;
  StandIns tests_;
  StandIns logs_;
  StandIns keys_;
  StandIns counters_;
  StandIns values_;
};

}  // namespace lockstep
