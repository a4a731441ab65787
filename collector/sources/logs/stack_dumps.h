// The output of `py-spy dump`. It has no rank, so that comes from the text around it.
#pragma once

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

class StackDumpReader {
 public:
  bool IsReading(uint64_t line) const { return line <= needed_until_; }
  // `before` has the two lines before it, the nearer first.
  void Read(Run& run, const Line& line, const std::array<std::string, 2>& before);

 private:
  void Begin(Run& run, const Line& line, const std::array<std::string, 2>& before);

  Account* account_ = nullptr;
  uint64_t needed_until_ = 0;
};

}  // namespace lockstep::logs
