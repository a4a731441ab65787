#include "interpose/sender/stream_progress.h"

#include <utility>

namespace lockstep {
namespace {

constexpr uint64_t kStandingStillUs = 100'000;

}  // namespace

void StreamProgress::OnOrdered(uint64_t call, std::span<const uint64_t> earlier_calls) {
  for (const uint64_t earlier : earlier_calls) {
    if (open_.Find(earlier) != nullptr) launches_[call].after.push_back(earlier);
  }
}

void StreamProgress::OnReached(uint64_t call, bool started) {
  Launch& launch = launches_[call];
  launch.started = started;
  launch.has_news = true;
}

void StreamProgress::Report(uint64_t time_us) {
  std::erase_if(last_settled_us_, [time_us](const auto& entry) {
    return entry.second + kStandingStillUs <= time_us;
  });
  for (auto entry = launches_.begin(); entry != launches_.end();) {
    auto& [call, launch] = *entry;
    const OpenCalls::OpenCall* open = open_.Find(call);
    if (open == nullptr) {
      entry = launches_.erase(entry);
      continue;
    }
    const bool stands_still = open->entered_us + kStandingStillUs <= time_us &&
                              !last_settled_us_.contains(open->facts.group);
    if (launch.has_news && (launch.reported || stands_still)) Send(*open, launch, time_us);
    ++entry;
  }
}

void StreamProgress::Send(const OpenCalls::OpenCall& open, Launch& launch, uint64_t time_us) {
  launch.has_news = false;
  pb::Record record;
  record.set_time_us(time_us);
  pb::StreamProgress& progress = *record.mutable_stream_progress();
  progress.set_sequence(open.sequence);
  if (launch.started) progress.set_started(*launch.started);
  for (const uint64_t call : launch.after) {
    if (const OpenCalls::OpenCall* earlier = open_.Find(call))
      progress.add_after(earlier->sequence);
  }
  if (!launch.started && progress.after().empty()) return;
  launch.reported = true;
  encoder_.Add(std::move(record));
}

}  // namespace lockstep
