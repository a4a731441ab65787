#include "interpose/sender/samples.h"

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

constexpr size_t kMaxSampledStacks = 2048;
constexpr size_t kMaxSampledSites = 1024;
constexpr size_t kMaxSumsHeld = 256;
constexpr size_t kMaxSitesOfRecord = 4;
constexpr uint64_t kGapWorthRecordNs = 20'000'000;
constexpr uint64_t kMostCarriedUs = 250'000;

}  // namespace

void Samples::Define(note::SampledStack stack) {
  frames_[stack.id] = std::move(stack.frames);
  if (frames_.size() > kMaxSampledStacks) frames_.erase(frames_.begin());
}

void Samples::Add(const Sampled& sampled) {
  thread_ = sampled.thread;
  interval_us_ = sampled.interval_us;
  if (sampled.starved_us >= 1000) recent_[{pb::Samples::STARVED, 0}] += sampled.starved_us;
  if (sampled.activity >= SampledActivity::kWaiting) return;
  // The two enumerations are in one order.
  const auto activity = static_cast<pb::Samples::Activity>(sampled.activity);
  recent_[{activity, recent_.size() < kMaxSumsHeld ? sampled.stack : 0}] += sampled.time_us;
}

void Samples::BeforeEntry(uint64_t time_ns, bool beside_calls) {
  if (beside_calls) return BeforeFinish(time_ns);
  const uint64_t since_ns = std::exchange(last_event_ns_, time_ns);
  if (recent_.empty()) return;
  for (const auto& [key, time_us] : std::exchange(recent_, {})) {
    carried_[key] += time_us;
    carried_us_ += time_us;
  }
  if (time_ns < since_ns + kGapWorthRecordNs && carried_us_ < kMostCarriedUs) return;
  carried_us_ = 0;
  Send(carried_);
}

void Samples::BeforeFinish(uint64_t time_ns) {
  last_event_ns_ = time_ns;
  if (!recent_.empty()) Send(recent_);
}

// The largest sums keep their sites, and the rest only their activities.
void Samples::Send(Times& times) {
  std::vector<std::pair<Times::key_type, uint64_t>> sums(times.begin(), times.end());
  times.clear();
  std::ranges::stable_sort(sums, std::greater{}, [](const auto& sum) { return sum.second; });
  pb::Samples samples;
  samples.set_thread(thread_);
  samples.set_interval_ms(interval_us_ / 1000);
  const auto add = [&](pb::Samples::Activity activity, uint64_t time_us) {
    pb::Samples::Sum* sum = samples.add_sums();
    sum->set_activity(activity);
    sum->set_time_ms(std::min<uint64_t>((time_us + 500) / 1000, UINT32_MAX));
    return sum;
  };
  std::map<pb::Samples::Activity, uint64_t> rest;
  for (const auto& [key, time_us] : sums) {
    const bool has_room = static_cast<size_t>(samples.sums_size()) < kMaxSitesOfRecord;
    if (const auto site = has_room ? SiteOf(key.second) : std::nullopt) {
      add(key.first, time_us)->set_site(*site);
    } else {
      rest[key.first] += time_us;
    }
  }
  for (const auto& [activity, time_us] : rest) add(activity, time_us);
  encoder_.AddSamples(std::move(samples));
}

std::optional<StreamEncoder::SiteId> Samples::SiteOf(uint32_t stack) {
  if (const auto known = sites_.find(stack); known != sites_.end()) return known->second;
  const auto frames = frames_.find(stack);
  if (frames == frames_.end() || sites_.size() >= kMaxSampledSites) return std::nullopt;
  return sites_[stack] = encoder_.DefineSite(stacks_.Convert(CallStack{frames->second}));
}

}  // namespace lockstep
