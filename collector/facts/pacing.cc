#include "collector/facts/pacing.h"

#include <algorithm>

#include "collector/facts/rounds.h"
#include "proto/format.h"

namespace lockstep {
namespace {

constexpr Micros kLongestPerLikelyTime = 10;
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
  const uint64_t source = spec.counter_sources[index];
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
uint32_t RoundOf(Process& process, const Sequence& sequence, const Call& call, Arrivals* arrivals) {
  ProcessPace& pace = process.pace;
  Channel& channel = *sequence.channel;
  const bool has_counter = call.spec->step_counter.has_value();
  uint32_t round = pace.round + (has_counter && CounterMoves(pace.counter, call) && pace.has_begun);
  pace.has_messages |= channel.type == Channel::Type::kPair;
  const uint64_t position = sequence.next - 1;
  if (arrivals == nullptr || channel.type != Channel::Type::kCollective) return round;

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

// Where a lap has more meetings than legs, each leg takes an equal run of them.
uint32_t LegOf(const ProcessPace& pace) {
  const uint64_t leg = pace.usual_meetings <= Lap::kLegs
                           ? pace.meetings
                           : uint64_t{pace.meetings} * Lap::kLegs / pace.usual_meetings;
  return std::min<uint64_t>(leg, Lap::kLegs - 1);
}

void AddToLeg(ProcessPace& pace, Micros time) {
  time += pace.leg_us;
  pace.leg_us = time % kMillisecond;
  if (time < kMillisecond) return;
  uint16_t& own_ms = pace.lap.own_ms_by_leg[LegOf(pace)];
  own_ms = std::min<Micros>(own_ms + time / kMillisecond, UINT16_MAX);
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
      AddToLeg(pace, sample.time);
      pace.lap.wait -= sample.time;
      pace.lap.blur = std::max(pace.lap.blur, pace.sampling_interval * 3 / 2);
    }
    sample.leg = LegOf(pace);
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

// The member that came last spent only the time that the transport took. True once that is known.
bool NoteSpent(const Channel& channel, Arrivals* arrivals, Micros spent) {
  if (arrivals == nullptr || channel.type != Channel::Type::kCollective) return false;
  const auto took = static_cast<uint32_t>(std::min<Micros>(spent, UINT32_MAX));
  arrivals->least_us = arrivals->finished++ == 0 ? took : std::min(arrivals->least_us, took);
  return arrivals->finished == channel.sequences.size() && arrivals->finished >= 2;
}

void TimeTransport(Process& process, Channel& channel, const Arrivals* arrivals,
                   const Interned<CallSpec>& call, bool is_on_stream, Micros now) {
  const CallSpec& spec = *call;
  // Without samples, a GPU's earlier work would pass for the call's.
  if (!spec.NeedsEveryMember() || !spec.signature.count ||
      (is_on_stream && !process.pace.is_sampled)) {
    return;
  }
  if (!channel.usual_times) channel.usual_times = std::make_unique<UsualTimes>();
  auto& entries = channel.usual_times->entries;
  UsualTimes::Entry& usual = entries[spec.signature_hash % entries.size()];
  const auto signature = static_cast<uint32_t>(spec.signature_hash >> 32);
  const Micros took = arrivals->least_us;
  if (usual.signature != signature) {
    const Micros first = is_on_stream ? took : std::min(took, LongestUsualTime(channel, spec));
    usual = {signature, static_cast<uint32_t>(first)};
  }
  const Micros extra = took - usual.time;
  if (extra < std::max(thresholds::kSlowCall, thresholds::kSlowCallFactor * usual.time)) {
    usual.time += extra / (extra < 0 ? 4 : 32);
  } else if (WorldPace::Round* round = OpenRound(process, arrivals->round, now)) {
    // Of a call that was never quick, only the most that it may take is known.
    const bool was_never_quick = !is_on_stream && usual.time == LongestUsualTime(channel, spec);
    round->slow_calls += was_never_quick ? took - usual.time / kLongestPerLikelyTime : extra;
    if (extra <= round->slowest) return;
    round->slowest = extra;
    round->slowest_call = call;
    round->slowest_group = channel.group->serial;
  }
}

// False if another thread is followed.
bool Follow(ProcessPace& pace, uint32_t thread) {
  if (pace.has_begun && thread != pace.thread) {
    if (++pace.calls_by_others < kCallsToChangeThread) return false;
    pace.is_whole = false;
  }
  pace.thread = thread;
  pace.calls_by_others = 0;
  return true;
}

[[gnu::noinline]] void BeginLap(Process& process, uint32_t round, Micros now) {
  ProcessPace& pace = process.pace;
  if (std::exchange(pace.has_begun, true)) {
    pace.is_whole &= round == pace.round + 1;
    EndLap(process, now);
    pace.is_whole = round == pace.round + 1;
  } else {
    BeginRounds(process);
    pace.is_whole = !process.missed_start;
    pace.samples.clear();
  }
  pace.round = round;
  pace.lap = {};
  pace.usual_meetings = std::exchange(pace.meetings, 0);
  pace.step.reset();
}

[[gnu::always_inline]] inline void EnterRound(Process& process, const Sequence& sequence,
                                              const Call& call, Arrivals* arrivals, Micros now) {
  ProcessPace& pace = process.pace;
  const uint32_t round = RoundOf(process, sequence, call, arrivals);
  if (round != pace.round || !pace.has_begun) BeginLap(process, round, now);
  if (const auto index = call.spec->step_counter;
      index && pace.counter.restarts < kRestartsOfInnerLoop) {
    pace.step = call.counters[*index];
  }
}

void AddOwnTime(ProcessPace& pace, Micros own, Micros longest_gap,
                const Interned<CallSpec>& after_longest_gap, bool on_stream) {
  pace.lap.own += own;
  if (longest_gap > pace.lap.longest_gap) {
    pace.lap.longest_gap = longest_gap;
    pace.lap.after_longest_gap = after_longest_gap;
  }
  // Without samples, a host that works on while its call is unfinished looks like one that waits.
  if (on_stream)
    pace.lap.blur =
        std::max(pace.lap.blur, pace.is_sampled ? thresholds::kDevicePoll : kLongestTimed);
}

}  // namespace

bool PaceEntry(Process& process, const Sequence& sequence, const EnteredCall& entered,
               Arrivals* arrivals, Micros now) {
  ProcessPace& pace = process.pace;
  if (!Follow(pace, entered.thread)) return false;
  if (entered.is_folded) {
    EnterRound(process, sequence, entered.call, arrivals, now);
    pace.entered_us = entered.time_us;
    return true;
  }
  const bool awaits_stream = AwaitsStream(process);
  if (awaits_stream && !pace.samples.empty()) PlaceSamples(process, true, now);
  const Micros free_us = awaits_stream || !pace.has_begun
                             ? entered.time_us
                             : std::max(pace.entered_us, pace.finished_us);
  pace.lap.wait += Timed(free_us - pace.entered_us);
  EnterRound(process, sequence, entered.call, arrivals, now);
  const Micros gap = Timed(entered.time_us - free_us);
  AddOwnTime(pace, gap, gap, entered.call.spec, entered.stream != 0);
  AddToLeg(pace, gap);
  if (!pace.samples.empty()) PlaceSamples(process, false, now);
  pace.entered_us = entered.time_us;
  pace.meetings += sequence.channel->group->whole_world && entered.call.spec->NeedsEveryMember();
  return true;
}

void PacePassage(Process& process, const Sequence& sequence, const EnteredCall& entered,
                 Arrivals* arrivals, Micros duration, Micros now) {
  if (Follow(process.pace, entered.thread))
    EnterRound(process, sequence, entered.call, arrivals, now);
  if (NoteSpent(*sequence.channel, arrivals, duration))
    TimeTransport(process, *sequence.channel, arrivals, entered.call.spec, entered.stream != 0,
                  now);
}

void PaceSpent(Process& process, const Lap& part, bool on_stream) {
  process.pace.lap.wait += Timed(part.wait);
  AddOwnTime(process.pace, Timed(part.own), Timed(part.longest_gap), part.after_longest_gap,
             on_stream);
}

void PaceFoldedSample(Process& process, Sample sample, bool beside_calls, Micros interval,
                      Micros now) {
  ProcessPace& pace = process.pace;
  if (!pace.has_begun) return;
  pace.is_sampled = true;
  pace.sampling_interval = interval;
  pace.samples.push_back(std::move(sample));
  PlaceSamples(process, beside_calls, now);
}

void PaceFinish(Process& process, const PendingCall& call, Micros time_us, Micros now) {
  const Micros since = std::max(call.entered_us, call.sequence->member->progress_us);
  Channel& channel = *call.sequence->channel;
  Arrivals* arrivals = channel.arrivals.At(call.position);
  if (NoteSpent(channel, arrivals, Timed(time_us - since)))
    TimeTransport(process, channel, arrivals, call.call.spec, call.stream != 0, now);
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
