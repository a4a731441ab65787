#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "interpose/sender/warnings.h"
#include "proto/background_trace.h"
#include "proto/batch_log.h"

namespace lockstep {

// Writes a log to a trace, and never waits for the disk until it is destroyed. After a failure it
// goes on from the same batch, if that is still kept.
class TraceFile {
 public:
  TraceFile(const std::string& directory, const pb::Process& process, Warnings& warnings);
  ~TraceFile();

  // `log` must outlive this.
  void CatchUp(const BatchLog& log);

 private:
  bool WriteAll(std::chrono::milliseconds patience);
  void WarnOfTrouble();

  const uint64_t byte_limit_;
  BackgroundTrace trace_;
  Warnings& warnings_;
  uint64_t next_ = 0;
  const BatchLog* unfinished_log_ = nullptr;  // Set if the last CatchUp ran out of room.
};

}  // namespace lockstep
