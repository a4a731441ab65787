#include "interpose/sender/trace_file.h"

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "interpose/ring/shared_memory.h"

namespace lockstep {

TraceFile::TraceFile(const std::string& directory, const pb::Process& process, Warnings& warnings)
    : writer_(directory, process.host() + "-" + std::to_string(process.pid()),
              TraceOrigin::kSender),
      warnings_(warnings) {
  const char* setting = std::getenv("LOCKSTEP_TRACE_MB");
  const double megabytes = setting != nullptr ? std::strtod(setting, nullptr) : 0;
  if (megabytes > 0) writer_.set_byte_limit(static_cast<uint64_t>(std::min(megabytes, 1e9) * 1e6));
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
