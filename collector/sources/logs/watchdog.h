// The lines of PyTorch's NCCL watchdog, from 1.10 to 2.16.
#pragma once

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

// The call in a "WorkNCCL(…)", and how it failed.
std::optional<Waited> ParseWork(std::string_view text);

// Whether it is the first that a watchdog says of a timeout, which it says once for each call.
bool AnnouncesTimeout(std::string_view text);

class WatchdogReader {
 public:
  void Read(Run& run, const Line& line);
  // The stack of a failed call follows its heading, without prefixes.
  bool awaits_frames() const { return lines_to_wait_ > 0; }
  void ReadFrame(const Line& line);

 private:
  Account* stack_owner_ = nullptr;
  int lines_to_wait_ = 0;
};

}  // namespace lockstep::logs
