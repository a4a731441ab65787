#include "interpose/sender/trace_file.h"

#include <algorithm>
#include <utility>

#include "interpose/ring/shared_memory.h"
#include "proto/variables.h"

namespace lockstep {
namespace {

constexpr size_t kMaxUnwrittenBytes = size_t{4} << 20;
constexpr std::chrono::seconds kLongestWaitForDisk{60};

}  // namespace

TraceFile::TraceFile(const std::string& directory, const pb::Process& process, Warnings& warnings)
    : byte_limit_(TraceBytesPerRank()),
      trace_(
          {directory, process.host() + "-" + std::to_string(process.pid()), TraceOrigin::kSender},
          kMaxUnwrittenBytes),
      warnings_(warnings) {}

TraceFile::~TraceFile() {
  const bool is_written = WriteAll(WriteQueue::kHungAfter);
  WarnOfTrouble();
  if (is_written) return;
  Warnings::ReleaseStderr();
  WriteAll(kLongestWaitForDisk);
}

bool TraceFile::WriteAll(std::chrono::milliseconds patience) {
  while (trace_.Flush(patience)) {
    if (unfinished_log_ == nullptr) return true;
    CatchUp(*unfinished_log_);
  }
  return false;
}

void TraceFile::CatchUp(const BatchLog& log) {
  WarnOfTrouble();
  if (std::exchange(unfinished_log_, nullptr) != nullptr && next_ < log.begin())
    warnings_.Say(Loss::kTrace, "its trace cannot be written fast enough, and has a gap");
  for (next_ = std::max(next_, log.begin()); next_ < log.end(); ++next_) {
    pb::Block block;
    block.set_time_us(NowNs(CLOCK_REALTIME) / 1000);
    block.add_batches(log.at(next_).bytes);
    if (!trace_.HasRoomFor(block)) {
      unfinished_log_ = &log;
      return;
    }
    trace_.Add(std::move(block), log.at(next_).starts_chapter, byte_limit_);
  }
}

void TraceFile::WarnOfTrouble() {
  if (const std::string trouble = trace_.Trouble(); !trouble.empty())
    warnings_.Say(Loss::kTrace, "its trace cannot be written: " + trouble);
  if (trace_.WasDeleted())
    warnings_.Say(Loss::kTrace, "its trace was deleted, and goes on in a new file");
}

}  // namespace lockstep
