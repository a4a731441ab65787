#pragma once

#include <cstdint>
#include <string>

#include "interpose/sender/batch_log.h"
#include "interpose/sender/warnings.h"
#include "proto/trace_writer.h"

namespace lockstep {

// Writes a log to a trace. After a failure it goes on from the same batch, if that is still kept.
class TraceFile {
 public:
  TraceFile(const std::string& directory, const pb::Process& process, Warnings& warnings);

  void CatchUp(const BatchLog& log);

 private:
  TraceWriter writer_;
  Warnings& warnings_;
  uint64_t next_ = 0;
};

}  // namespace lockstep
