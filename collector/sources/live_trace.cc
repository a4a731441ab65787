#include "collector/sources/live_trace.h"

#include <algorithm>
#include <string>
#include <utility>

namespace lockstep {
namespace {

constexpr uint64_t kMaxUnwrittenBytes = 256'000'000;

TraceWriter WriterWithSettings(const std::filesystem::path& directory, const Settings& settings) {
  pb::Block preamble;
  pb::Settings& stored = *preamble.mutable_settings();
  stored.set_stall_after_ms(settings.stall_after / kMillisecond);
  for (const std::string& site : settings.ignored_sites) stored.add_ignored_sites(site);
  for (const std::string& site : settings.idle_sites) stored.add_idle_sites(site);
  TraceWriter writer(directory, "collector", TraceOrigin::kCollector);
  writer.set_preamble(std::move(preamble));
  return writer;
}

}  // namespace

LiveTrace::LiveTrace(const std::filesystem::path& directory, const Settings& settings,
                     uint64_t bytes_per_rank, CollectorHealth& health)
    : bytes_per_rank_(bytes_per_rank),
      health_(health),
      trace_(WriterWithSettings(directory, settings),
             std::min(kMaxUnwrittenBytes, health.max_memory_bytes() / 8)) {}

void LiveTrace::Add(pb::Block block, std::string batches, uint32_t ranks) {
  if (const std::string trouble = trace_.Trouble(); !trouble.empty()) {
    health_.Complain(CollectorHealth::Trouble::kDisk,
                     "the trace is kept in memory until it can be written: " + trouble);
  }
  ComplainIfDeleted();
  if (!trace_.HasRoomFor(block, batches)) {
    if (!batches.empty()) ComplainOfLoss();
    // A reader sees the gap in the batches' numbers, but would take an unnoted abort for a crash.
    if (block.interrupted_by() == 0 && block.interruptions().empty() && !block.aborted() &&
        block.aborted_attempts().empty()) {
      return;
    }
    batches = std::string();
  }
  trace_.Add(std::move(block), true, bytes_per_rank_ * std::max<uint64_t>(ranks, 1),
             std::move(batches));
}

void LiveTrace::Finish() {
  if (!trace_.Flush(WriteQueue::kHungAfter)) ComplainOfLoss();
  ComplainIfDeleted();
}

void LiveTrace::ComplainOfLoss() {
  const std::string trouble = trace_.Trouble();
  health_.Complain(CollectorHealth::Trouble::kTraceLoss,
                   "the trace is incomplete: cannot write it: " +
                       (trouble.empty() ? "the disk is too slow" : trouble));
}

void LiveTrace::ComplainIfDeleted() {
  if (!trace_.WasDeleted()) return;
  health_.Complain(CollectorHealth::Trouble::kTraceDeleted,
                   "the trace is incomplete: it was deleted, and goes on in a new file");
}

}  // namespace lockstep
