#include "interpose/sender/trace_file.h"

#include <algorithm>
#include <system_error>

#include "interpose/ring/shared_memory.h"
#include "proto/environment.h"
#include "proto/format.h"

namespace lockstep {

TraceFile::TraceFile(const std::string& directory, const pb::Process& process, Warnings& warnings)
    : writer_(directory, process.host() + "-" + std::to_string(process.pid()),
              TraceOrigin::kSender),
      warnings_(warnings) {
  writer_.set_byte_limit(LimitFrom("LOCKSTEP_TRACE_MB", kDefaultTraceBytesPerRank));
}

void TraceFile::CatchUp(const BatchLog& log) {
  try {
    for (next_ = std::max(next_, log.begin()); next_ < log.end(); ++next_) {
      pb::Block block;
      block.set_time_us(NowNs(CLOCK_REALTIME) / 1000);
      block.add_batches(log.at(next_).bytes);
      writer_.Write(block, log.at(next_).starts_chapter);
    }
  } catch (const std::system_error& error) {
    warnings_.Say(Loss::kTrace, std::string("its trace cannot be written: ") + error.what());
  }
}

}  // namespace lockstep
