#include "collector/facts/pacing.h"

#include <algorithm>

#include "collector/facts/rounds.h"

namespace lockstep {
namespace {

constexpr uint32_t kCallsToChangeThread = 64;
constexpr size_t kMaxUnplacedSamples = 16;
constexpr Micros kLongestTimed = kSecond * 3600 * 24;
// Past so many calls without an equal one, shapes are taken to vary, and the line is enough.
constexpr uint32_t kPatienceForEqualCall = 255;
constexpr uint32_t kFirstPatience = 31;
constexpr uint32_t kMostPatience = 1 << 16;
// A short loop that keeps beginning again is inside one that has no counter.
constexpr int32_t kLongestInnerLoop = 128;
constexpr uint32_t kRestartsOfInnerLoop = 2;

Micros Timed(Micros duration) { return std::clamp<Micros>(duration, 0, kLongestTimed); }

// Whether the call's counter begins a round.
bool CounterMoves(ProcessPace::Counter& counter, const Call& call) {
  const CallSpec& spec = *call.spec;
  const size_t index = *spec.step_counter;
  const uint64_t source = spec.labels[spec.counters[index]].source;
  const int32_t value = call.counters[index];
  const int32_t epoch = index + 1 < spec.counters.size() ? call.counters[index + 1] : 0;
  if (source != counter.source) {
    counter = {source, value, epoch};
    return true;
  }
  const int32_t before = std::exchange(counter.value, value);
  if (std::exchange(counter.epoch, epoch) != epoch) return true;
  if (value < before) {
    counter.restarts = before > kLongestInnerLoop ? 0 : counter.restarts + 1;
    counter.top = before;
    return true;
  }
  if (value > counter.top) counter.restarts = 0;
  return value != before && counter.restarts < kRestartsOfInnerLoop;
}

// Brent's search for a cycle: a call that does not come again gives way to a later one.
bool AnchorRecurs(ProcessPace::Anchor& anchor, const Channel& channel, const Call& call) {
  if (anchor.spec && anchor.channel == channel.id &&
      (anchor.spec == call.spec ||
       (anchor.patience > kPatienceForEqualCall && anchor.spec->use_hash == call.spec->use_hash))) {
    return true;
  }
  if (anchor.calls_since++ >= anchor.patience) {
    anchor = {call.spec, channel.id, 0,
              std::clamp(2 * anchor.patience + 1, kFirstPatience, kMostPatience)};
  }
  return false;
}

// At the start, that search would spend several steps on the calls of the set-up.
bool RepeatsRecentCall(const Process& process) {
  const Window<RecentCall>& recent = process.recent;
  if (process.pace.round >= thresholds::kRoundsOfSetUp) return false;
  const size_t reach =
      std::min<size_t>({process.pace.anchor.calls_since, kFirstPatience + 1, recent.size()});
  for (size_t back = 3; back <= reach; ++back) {
    if (recent[recent.size() - back].spec == recent.back().spec) return true;
  }
  return false;
}

// Members number a collective's round alike, so one that lost records takes up the others' count.
uint32_t RoundOf(Process& process, const Sequence& sequence, const Call& call) {
  ProcessPace& pace = process.pace;
  Channel& channel = *sequence.channel;
  const bool has_counter = call.spec->step_counter.has_value();
  uint32_t round = pace.round + (has_counter && CounterMoves(pace.counter, call) && pace.has_begun);
  pace.has_messages |= channel.type == Channel::Type::kPair;
  const uint64_t position = sequence.next - 1;
  Arrivals* arrivals =
      channel.type == Channel::Type::kCollective ? channel.arrivals.At(position) : nullptr;
  if (arrivals == nullptr) return round;

  const bool is_first = arrivals->count <= 1;
  // A stage's own collectives recur with each microbatch, which stages work on at different times.
  const bool may_anchor = !has_counter && (!pace.has_messages || channel.group->whole_world);
  const bool recurs =
      may_anchor && (AnchorRecurs(pace.anchor, channel, call) || RepeatsRecentCall(process));
  round += recurs && is_first;
  const Arrivals* known = is_first ? channel.arrivals.At(position - 1) : arrivals;
  if (known != nullptr) round = std::max(round, known->round);
  if (may_anchor && round != pace.round)
    pace.anchor = {call.spec, channel.id, 0, pace.anchor.patience};
  return arrivals->round = round;
}

// Puts the samples into the lap. Work that was seen `beside_calls` had been taken for a wait.
void PlaceSamples(Process& process, bool beside_calls, Micros now) {
  ProcessPace& pace = process.pace;
  WorldPace::Round* round = OpenRound(process, pace.round, now);
  for (Sample& sample : pace.samples) {
    using enum Sample::Activity;
    Hindrance& hindrance = pace.lap.hindrance;
    if (sample.activity == kGc) hindrance.gc += sample.time;
    if (sample.activity == kDevice) hindrance.device += sample.time;
    if (sample.activity == kStarved) hindrance.starved += sample.time;
    if (sample.activity == kStarved || (beside_calls && sample.activity == kIdle)) continue;
    if (beside_calls) {
      pace.lap.own += sample.time;
      pace.lap.wait -= sample.time;
      pace.lap.blur = std::max(pace.lap.blur, pace.sampling_interval * 3 / 2);
    }
    if (round != nullptr && sample.site) AddSample(*round, process, std::move(sample));
  }
  pace.samples.clear();
}

// The next to finish is seen only at a poll, which may come after the thread has gone on.
bool AwaitsStream(const Process& process) {
  if (process.pending.empty()) return false;
  const PendingCall& newest = process.pending.back();
  return newest.stream != 0 && newest.is_paced && newest.observed && !newest.failed_us;
}

Micros LongestUsualTime(const Channel& channel, const CallSpec& spec) {
  const uint64_t bytes = std::min<uint64_t>(spec.signature.bytes(), UINT32_MAX);
  return thresholds::kSlowCall +
         static_cast<Micros>(channel.sequences.size() *
                             (kMillisecond + bytes / thresholds::kLeastBytesPerMicrosecond));
}

// The member that came last spent only the time that the transport took.
void TimeTransport(Process& process, const PendingCall& call, Micros spent, Micros now) {
  Channel& channel = *call.sequence->channel;
  if (channel.type != Channel::Type::kCollective) return;
  Arrivals* arrivals = channel.arrivals.At(call.position);
  if (arrivals == nullptr) return;
  arrivals->least_us = arrivals->finished++ == 0 ? spent : std::min(arrivals->least_us, spent);
  const CallSpec& spec = *call.call.spec;
  // Without samples, a GPU's earlier work would pass for the call's.
  if (arrivals->finished != channel.sequences.size() || arrivals->finished < 2 ||
      !spec.NeedsEveryMember() || !spec.signature.count ||
      (call.stream != 0 && !process.pace.is_sampled)) {
    return;
  }
  if (!channel.usual_times) channel.usual_times = std::make_unique<UsualTimes>();
  auto& entries = channel.usual_times->entries;
  UsualTimes::Entry& usual = entries[spec.signature_hash % entries.size()];
  const auto signature = static_cast<uint32_t>(spec.signature_hash >> 32);
  const Micros took = std::min<Micros>(arrivals->least_us, UINT32_MAX);
  if (usual.signature != signature) {
    const Micros first = call.stream != 0 ? took : std::min(took, LongestUsualTime(channel, spec));
    usual = {signature, static_cast<uint32_t>(first)};
  }
  const Micros extra = took - usual.time;
  if (extra < std::max(thresholds::kSlowCall, thresholds::kSlowCallFactor * usual.time)) {
    usual.time += extra / (extra < 0 ? 4 : 32);
  } else if (WorldPace::Round* round = OpenRound(process, arrivals->round, now)) {
    round->slow_calls += extra;
    if (extra <= round->slowest) return;
    round->slowest = extra;
    round->slowest_call = call.call.spec;
    round->slowest_group = channel.group->serial;
  }
}

}  // namespace

bool PaceEntry(Process& process, const Sequence& sequence, const EnteredCall& entered, Micros now) {
  ProcessPace& pace = process.pace;
  if (pace.has_begun && entered.thread != pace.thread) {
    if (++pace.calls_by_others < kCallsToChangeThread) return false;
    pace.is_whole = false;
  }
  pace.thread = entered.thread;
  pace.calls_by_others = 0;
  const uint32_t round = RoundOf(process, sequence, entered.call);
  if (!pace.has_begun) {
    BeginRounds(process);
    pace.has_begun = true;
    pace.is_whole = !process.missed_start;
    pace.round = round;
    pace.entered_us = entered.time_us;
    pace.samples.clear();
  }

  const bool awaits_stream = AwaitsStream(process);
  if (awaits_stream && !pace.samples.empty()) PlaceSamples(process, true, now);
  const Micros free_us =
      awaits_stream ? entered.time_us : std::max(pace.entered_us, pace.finished_us);
  pace.lap.wait += Timed(free_us - pace.entered_us);
  if (round != pace.round) {
    pace.is_whole &= round == pace.round + 1;
    EndLap(process, now);
    pace.is_whole = round == pace.round + 1;
    pace.round = round;
    pace.lap = {};
    pace.step.reset();
  }
  if (const auto index = entered.call.spec->step_counter;
      index && pace.counter.restarts < kRestartsOfInnerLoop) {
    pace.step = entered.call.counters[*index];
  }
  const Micros gap = Timed(entered.time_us - free_us);
  pace.lap.own += gap;
  if (gap > pace.lap.longest_gap) {
    pace.lap.longest_gap = gap;
    pace.lap.after_longest_gap = entered.call.spec;
  }
  // Without samples, a host that works on while its call is unfinished looks like one that waits.
  if (entered.stream != 0)
    pace.lap.blur =
        std::max(pace.lap.blur, pace.is_sampled ? thresholds::kDevicePoll : kLongestTimed);
  if (!pace.samples.empty()) PlaceSamples(process, false, now);
  pace.entered_us = entered.time_us;
  return true;
}

void PaceFinish(Process& process, const PendingCall& call, Micros time_us, Micros now) {
  const Micros since = std::max(call.entered_us, call.sequence->member->progress_us);
  TimeTransport(process, call, Timed(time_us - since), now);
  if (!call.is_paced) return;
  process.pace.finished_us = std::max(process.pace.finished_us, time_us);
  if (!process.pace.samples.empty()) PlaceSamples(process, true, now);
}

void PaceSample(Process& process, uint32_t thread, Sample sample, Micros interval) {
  ProcessPace& pace = process.pace;
  if (!pace.has_begun || thread != pace.thread || pace.samples.size() >= kMaxUnplacedSamples)
    return;
  pace.is_sampled = true;
  pace.sampling_interval = interval;
  // The host has run on, so its stack says nothing of the GPU's work. The call behind that does.
  if (sample.activity == Sample::Activity::kDevice && !process.pending.empty())
    sample.site = process.pending.front().call.spec->site;
  pace.samples.push_back(std::move(sample));
}

void PaceEnd(Process& process, Micros now) {
  ProcessPace& pace = process.pace;
  if (!pace.has_begun) return;
  pace.lap.wait += Timed(pace.finished_us - pace.entered_us);
  EndLap(process, now);
  pace.is_whole = false;
  EndRounds(process);
}

}  // namespace lockstep
