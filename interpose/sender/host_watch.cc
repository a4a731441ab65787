#include "interpose/sender/host_watch.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "interpose/sites/utf8.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

constexpr uint64_t kQuietAfter = kSecond;
// Rounds are frequent when a rank has just stopped calling, and rare while it calls or stays idle.
constexpr uint64_t kShortestRound = 900 * kMillisecond;
constexpr uint64_t kLongestRound = 10 * kSecond;
constexpr uint64_t kRoundsPerQuietTime = 4;
constexpr uint64_t kHungAfter = kSecond;
// The news of a death waits for the last readings, but only for less than one poll.
constexpr std::chrono::milliseconds kPatienceAtDeath{80};
constexpr size_t kMaxSymptoms = 16;

}  // namespace

HostWatch::HostWatch(SharedMemory& shared) : shared_(shared) {
  if (!IsOn(kHostEvidenceSwitch)) return;
  const auto add = [&](const char* name, Schedule schedule, bool may_hang, HostSource source) {
    sources_.push_back({name, schedule, may_hang, std::make_shared<HostSource>(std::move(source))});
  };
  add("OOM kills", Schedule::kEverySecond, false, OomKillSource(shared.pid));
  add("CPU throttling", Schedule::kEveryRound, false, ThrottlingSource(shared.pid));
  add("pressure", Schedule::kEveryRound, false, PressureSource());
  add("threads", Schedule::kEveryRound, true, ThreadSource(shared.pid));
  add("disks", Schedule::kOnlyOnBlame, true, DiskSource(shared.pid));
  add("network links", Schedule::kAlsoOnBlame, true, EthernetSource(shared.pid));
  add("InfiniBand", Schedule::kWithNccl, true, InfinibandSource());
  add("NVML", Schedule::kWithNccl, true, NvmlSource(shared.pid));
}

std::optional<pb::Record> HostWatch::Poll(uint64_t now, bool has_groups, bool has_nccl) {
  const uint64_t calls = shared_.calls;
  if (std::exchange(calls_, calls) != calls || !has_groups || last_call_ns_ == 0)
    last_call_ns_ = now;
  const uint64_t quiet_for = now - last_call_ns_;
  const Occasion occasion{now, quiet_for >= kQuietAfter, std::exchange(is_blamed_, false)};
  const uint64_t round =
      occasion.is_quiet ? std::clamp(quiet_for / kRoundsPerQuietTime, kShortestRound, kLongestRound)
                        : kLongestRound;
  has_had_trouble_ |= occasion.is_quiet || occasion.is_blamed;
  const auto is_due = [&](const Source& source) {
    const uint64_t age = source.asked_ns == 0 ? UINT64_MAX : now - source.asked_ns;
    switch (source.schedule) {
      case Schedule::kEverySecond:
        return age >= kShortestRound;
      case Schedule::kEveryRound:
        return has_groups && age >= round;
      case Schedule::kOnlyOnBlame:
        return has_groups && (source.asked_ns == 0 || occasion.is_blamed);
      default:
        return (source.schedule == Schedule::kWithNccl ? has_nccl : has_groups) &&
               (age >= round || occasion.is_blamed);
    }
  };
  Collect(now);
  for (Source& source : sources_) {
    if (is_due(source)) Ask(source, occasion);
  }
  return News();
}

std::optional<pb::Record> HostWatch::OnDeath(uint64_t now) {
  Collect(now);
  const auto until = std::chrono::steady_clock::now() + kPatienceAtDeath;
  for (Source& source : sources_) {
    if (source.asked_ns != 0) Ask(source, {now, false, true, true});
  }
  for (Source& source : sources_) {
    if (source.answer.valid() && now < source.asked_ns + kHungAfter)
      source.answer.wait_until(until);
  }
  Collect(now + kHungAfter);
  has_had_trouble_ = true;
  return News();
}

void HostWatch::Ask(Source& source, const Occasion& occasion) {
  if (source.answer.valid()) return;
  source.asked_ns = occasion.now_ns;
  if (!source.may_hang) return Note(source, (*source.read)(occasion));
  std::promise<HostReading> promise;
  std::future<HostReading> answer = promise.get_future();
  // The thread may outlive this object, but not the shared memory.
  auto read = [read = source.read, occasion, promise = std::move(promise),
               &shared = shared_]() mutable {
    HostReading reading = (*read)(occasion);
    const bool is_news = !reading.signs.empty();
    promise.set_value(std::move(reading));
    if (is_news) shared.sender_bell.Ring();
  };
  try {
    std::thread(std::move(read)).detach();
    source.answer = std::move(answer);
  } catch (const std::system_error&) {
    source.unread_because = "no thread to read with";
    has_news_ = true;
  }
}

void HostWatch::Collect(uint64_t now) {
  for (Source& source : sources_) {
    if (!source.answer.valid()) continue;
    if (source.answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      Note(source, source.answer.get());
    } else if (now >= source.asked_ns + kHungAfter) {
      source.unread_because = "no answer";
      has_news_ = true;
    }
  }
}

// A state is told when it begins and when it ends, and keeps the words of its first reading.
void HostWatch::Note(Source& source, const HostReading& reading) {
  const auto micros = [&](uint64_t time_ns) {
    return (std::max(time_ns, shared_.started_ns) - shared_.started_ns) / 1000;
  };
  has_news_ = true;
  source.unread_because = reading.unread_because;
  if (reading.memory_limit) memory_limit_ = reading.memory_limit;
  const auto goes_on = [&](const Entry& entry, const HostReading::Sign& sign) {
    return entry.source == &source && !entry.symptom.has_over_us() &&
           entry.symptom.type() == sign.type && entry.subject == sign.subject;
  };
  for (Entry& entry : entries_) {
    if (entry.source == &source && !entry.symptom.has_over_us() &&
        std::ranges::none_of(reading.signs, [&](const auto& sign) { return goes_on(entry, sign); }))
      entry.symptom.set_over_us(micros(source.asked_ns));
  }
  for (const HostReading::Sign& sign : reading.signs) {
    if (std::ranges::any_of(entries_, [&](const Entry& entry) { return goes_on(entry, sign); }))
      continue;
    if (entries_.size() == kMaxSymptoms) {
      // Load comes and goes, and must not push out a fault.
      const auto is_dispensable = [](const Entry& entry) {
        return entry.symptom.incidental() ||
               (!entry.subject.empty() && entry.symptom.has_over_us());
      };
      const auto oldest = std::ranges::find_if(entries_, is_dispensable);
      if (oldest == entries_.end() && sign.incidental) continue;
      entries_.erase(oldest == entries_.end() ? entries_.begin() : oldest);
    }
    HostSymptom& symptom = entries_.emplace_back(Entry{&source, sign.subject}).symptom;
    symptom.set_type(sign.type);
    symptom.set_reading(ValidUtf8(sign.text));
    symptom.set_seen_us(micros(sign.since_ns.value_or(source.asked_ns)));
    if (sign.subject.empty()) symptom.set_over_us(symptom.seen_us());
    symptom.set_incidental(sign.incidental);
    symptom.set_portable(sign.portable);
  }
}

// A job that runs well on a sound host gets no record.
std::optional<pb::Record> HostWatch::News() {
  if ((entries_.empty() && !has_had_trouble_) || !std::exchange(has_news_, false))
    return std::nullopt;
  pb::Record record;
  pb::HostEvidence& evidence = *record.mutable_host_evidence();
  for (const Entry& entry : entries_) *evidence.add_symptoms() = entry.symptom;
  for (const Source& source : sources_) {
    if (!source.unread_because.empty())
      evidence.add_unread(source.name + " (" + source.unread_because + ")");
  }
  if (memory_limit_) evidence.set_memory_limit(*memory_limit_);
  const std::string bytes = evidence.SerializeAsString();
  if (std::exchange(told_, bytes) == bytes) return std::nullopt;
  return record;
}

}  // namespace lockstep
