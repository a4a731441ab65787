// Python's tracebacks, which ranks print into each other, and C++'s uncaught exceptions.
#pragma once

#include <map>
#include <tuple>

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

class TracebackReader {
 public:
  // Lines of a traceback have no cue, so every line is needed for a while.
  bool IsReading(uint64_t line) const { return line <= needed_until_; }
  // True if the line was an exception, which leaves nothing for another reader.
  bool Read(Run& run, const Line& line);
  // The next traceback is this rank's, as a launcher has it.
  void ExpectFrom(Voice voice, uint64_t line) { expected_ = {std::move(voice), line}; }

 private:
  using Key = std::tuple<std::optional<Rank>, std::optional<Rank>, std::optional<Rank>, uint32_t>;

  struct Traceback {
    Voice voice;
    std::string prefix;  // Of its lines, after the ranks' own. Its digits may change.
    Frames frames;       // Outermost first.
    uint64_t last_line = 0;
    int open = 0;  // More than one if processes without prefixes print at once.
    bool is_mixed = false;
    bool is_fatal = false;
    bool is_harmless = false;
    bool is_secondhand = false;
    bool lacks_source = false;

    // The exception before it in a chain.
    std::optional<Raised> earlier;
    uint64_t last_exception = 0;  // Its line.
    bool follows_wait = false;
    bool is_chained = false;
    bool has_cause = false;
  };

  Traceback* Find(const Line& line, std::string_view& body);
  void Begin(const Line& line, size_t at);
  void End(Run& run, const Line& line, Traceback& traceback, std::string_view type,
           std::string_view message);
  void ReadLoneError(Run& run, const Line& line);

  std::map<Key, std::vector<Traceback>> tracebacks_;
  uint64_t needed_until_ = 0;
  uint64_t harmless_until_ = 0;
  std::optional<std::pair<Voice, uint64_t>> expected_;
  std::string thrown_type_;
};

}  // namespace lockstep::logs
