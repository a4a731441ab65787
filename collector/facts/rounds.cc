#include "collector/facts/rounds.h"

#include <algorithm>
#include <map>

#include "collector/facts/losses.h"

namespace lockstep {
namespace {

using RoundEntry = WorldPace::Round::Entry;

constexpr size_t kOpenLaps = 500'000;
constexpr size_t kMaxSamplesOfRound = 1 << 16;
constexpr size_t kMaxUsualPlaces = 4096;
constexpr Micros kLagFadesBy = 128;

WorldPace& PaceOfWorld(const Process& process) { return process.attempt->paces[process.world]; }

uint32_t MostOpenRounds(const WorldPace& world) {
  return std::clamp<size_t>(kOpenLaps / std::max(world.size, 1U), 8, 4096);
}

// The lap that the others are measured by: the one with the median of own time.
const Lap& UsualLap(WorldPace& world, std::vector<RoundEntry>& entries) {
  const auto own = [](const RoundEntry& entry) { return entry.lap.own; };
  auto usual = entries.begin() + (std::ssize(entries) - 1) / 2;
  std::ranges::nth_element(entries, usual, {}, own);
  // Most ranks have turned slow, if one still takes what all used to.
  if (usual->lap.own > world.usual_own * 3 / 2) {
    const auto quickest = std::ranges::min_element(entries.begin(), usual + 1, {}, own);
    if (std::abs(quickest->lap.own - world.usual_own) < world.usual_own / 4) usual = quickest;
  }
  const Micros change = usual->lap.own - world.usual_own;
  world.usual_own += world.rounds_compared <= thresholds::kRoundsOfSetUp ? change : change / 8;
  return usual->lap;
}

// Extra time of its own delays the others only as far as they then wait for it, in this round or
// a later one. A rank that was itself kept waiting has none. Returns the longest delay.
Micros FindLateness(std::vector<RoundEntry>& entries, const Lap& usual) {
  Micros worst = 0;
  for (RoundEntry& entry : entries) {
    entry.process->pace.turn_legs.reset();
    Micros& lag = entry.process->pace.lag;
    lag += entry.lap.own - usual.own - lag / kLagFadesBy;
    const Micros spared = usual.wait - entry.lap.wait;
    const Micros made_up =
        std::clamp(lag, std::min<Micros>(spared, 0), std::max<Micros>(spared, 0));
    lag -= made_up;
    entry.late = std::max<Micros>(made_up, 0);
    worst = std::max(worst, entry.late);
  }
  return worst;
}

// Ranks that take turns within a round can have equal sums, so its legs are compared one by one.
// Returns the loss, if that is more than `worst`, and then each rank's part as its lateness.
std::optional<Micros> FindTurnsWithin(std::vector<RoundEntry>& entries, const Lap& usual,
                                      Micros worst) {
  using namespace thresholds;
  const auto wait = [](const RoundEntry& entry) { return entry.lap.wait; };
  if (wait(*std::ranges::min_element(entries, {}, wait)) < kVeryLate) return std::nullopt;
  struct Turns {
    Micros late = 0;
    std::bitset<Lap::kLegs> legs;
  };
  std::map<RoundEntry*, Turns> turns;
  std::vector<uint16_t> times(entries.size());
  const auto median = times.begin() + (std::ssize(times) - 1) / 2;
  Micros total = 0;
  for (uint32_t leg = 0; leg < Lap::kLegs; ++leg) {
    const auto own = [leg](const RoundEntry& entry) { return entry.lap.own_ms_by_leg[leg]; };
    RoundEntry& latest = *std::ranges::max_element(entries, {}, own);
    if (own(latest) * kMillisecond < kVeryLate) continue;
    std::ranges::transform(entries, times.begin(), own);
    std::ranges::nth_element(times, median);
    const Micros work = *median * kMillisecond;
    const Micros late = own(latest) * kMillisecond - work;
    // Where the others have nothing to do, the ranks have different roles.
    if (late < std::max({kVeryLate, work / kVeryLatePart, 2 * latest.lap.blur}) ||
        work < late / kRolesPart) {
      continue;
    }
    turns[&latest].late += late;
    turns[&latest].legs.set(leg);
    total += late;
  }
  Micros lost = total;
  for (RoundEntry& entry : entries) {
    const auto turn = turns.find(&entry);
    lost = std::min(lost, entry.lap.wait + (turn == turns.end() ? 0 : turn->second.late));
  }
  if (turns.size() < 2 || lost < worst + std::max(kVeryLate, usual.blur)) return std::nullopt;
  for (RoundEntry& entry : entries) entry.late = 0;
  for (const auto& [entry, own] : turns) {
    entry->late = own.late;
    entry->process->pace.turn_legs = own.legs;
  }
  return lost;
}

// Ranks that are late together share the loss. Returns the part of it that stands out from noise.
Micros ChargeLateRanks(WorldPace& world, WorldPace::Round& round, const RoundSpan& span,
                       const Lap& usual) {
  using namespace thresholds;
  Micros worst = FindLateness(round.entries, usual);
  const std::optional<Micros> within = FindTurnsWithin(round.entries, usual, worst);
  worst = within.value_or(worst);
  if (worst == 0) return 0;
  const auto shares = [&](const RoundEntry& entry) {
    return within ? entry.late > 0 : 2 * entry.late >= worst;
  };
  double total = 0;
  for (const RoundEntry& entry : round.entries)
    total += shares(entry) ? static_cast<double>(entry.late) : 0;
  // A turn within the round has been measured against its own leg.
  const Micros rest = within ? 0 : std::max<Micros>(span.length - worst, 0);
  Micros lost = 0;
  Micros in_turn = 0;
  if (world.turns.HasFaded(world.elapsed)) world.turns = {};
  for (const RoundEntry& entry : round.entries) {
    if (!shares(entry)) continue;
    ProcessPace& pace = entry.process->pace;
    Loss loss{
        static_cast<Micros>(static_cast<double>(entry.late) / total * static_cast<double>(worst)),
        entry.late, entry.lap.hindrance};
    // Only if its other gaps are too short to hold the delay.
    if (2 * (entry.lap.own - entry.lap.longest_gap) < entry.late)
      loss.call = entry.lap.after_longest_gap;
    loss.hindrance.Add(usual.hindrance, -1);
    if (within) loss.hindrance.gc = entry.lap.hindrance.gc;
    pace.kept_waiting += loss.lost;
    const Micros blur = std::max(entry.lap.blur, usual.blur);
    if (span.mark.round < kRoundsOfSetUp || entry.late < std::max({kLate, rest / kLatePart, blur}))
      continue;
    lost += loss.lost;
    if (!pace.losses) pace.losses = std::make_unique<Losses>();
    world.has_significant_losses |= AddToStretch(*pace.losses, loss, span, kSignificantPart);
    const bool is_gc = 2 * loss.hindrance.gc >= entry.late;
    if (entry.late < std::max({kVeryLate, is_gc ? 0 : rest / kVeryLatePart, 2 * blur})) continue;
    in_turn += loss.lost;
    if (!pace.turns || world.turns.rounds == 0 || pace.turns->from < world.turns.from)
      pace.turns = std::make_unique<Losses>();
    AddLoss(*pace.turns, loss, span);
  }
  if (in_turn > 0)
    world.has_significant_losses |= AddToStretch(world.turns, {in_turn}, span, kSignificantGcPart);
  return lost;
}

// Slow calls cost no more than what every rank has come to wait.
Micros ChargeNetwork(WorldPace& world, const WorldPace::Round& round, const RoundSpan& span) {
  using namespace thresholds;
  if (span.mark.round < kRoundsOfSetUp) return 0;
  Micros least_wait = span.length;
  Micros starved = 0;
  Micros blur = 0;
  for (const RoundEntry& entry : round.entries) {
    least_wait = std::min(least_wait, std::max<Micros>(entry.lap.wait, 0));
    starved = std::max(starved, entry.lap.hindrance.starved);
    blur = std::max(blur, entry.lap.blur);
  }
  if (!world.usual_least_wait)
    world.usual_least_wait = std::max<Micros>(least_wait - round.slow_calls, 0);
  const Micros rise = least_wait - *world.usual_least_wait;
  const Micros lost = std::min(round.slow_calls, rise);
  if (lost < std::max({kSlowCall, span.length / kLatePart, 2 * blur, kStarvedThreads * starved})) {
    *world.usual_least_wait += rise / 16;
    return 0;
  }
  world.has_significant_losses |= AddToStretch(world.network, {lost, lost, {}, round.slowest_call},
                                               span, kSignificantNetworkPart);
  world.network_group = round.slowest_group;
  return lost;
}

void SortSamples(WorldPace& world, const WorldPace::Round& round, uint32_t number) {
  const auto is_of_round = [&](const std::unique_ptr<Losses>& losses) {
    return losses && losses->last.round == number;
  };
  for (const RoundEntry& entry : round.entries) {
    ProcessPace& pace = entry.process->pace;
    double late = is_of_round(pace.losses) ? 1 : 0;
    if (pace.turn_legs.any()) {
      const auto legs = Lap::kLegs - std::ranges::count(entry.lap.own_ms_by_leg, 0);
      late *= static_cast<double>(pace.turn_legs.count()) / static_cast<double>(legs);
    }
    world.laps_on_time += 1 - late;
    if (is_of_round(pace.losses)) pace.losses->sampled_laps += late;
    if (is_of_round(pace.turns)) pace.turns->sampled_laps += late;
  }
  for (const auto& [process, sample] : round.samples) {
    ProcessPace& pace = process->pace;
    const bool is_late = pace.turn_legs.none() || pace.turn_legs[sample.leg];
    if (is_late && is_of_round(pace.turns)) AddPlace(*pace.turns, sample);
    if (is_late && is_of_round(pace.losses)) {
      AddPlace(*pace.losses, sample);
    } else if (world.usual_places.size() < kMaxUsualPlaces ||
               world.usual_places.contains(sample.site->path)) {
      world.usual_places[sample.site->path] += sample.time;
    }
  }
}

void CompareLaps(WorldPace& world, WorldPace::Round& round, uint32_t number) {
  if (round.entries.size() < 2) return;
  // Nothing is known of the time before the first call, so the first round goes by its waits.
  if (number == 0) {
    for (RoundEntry& entry : round.entries) entry.lap.own = -entry.lap.wait;
  }
  const Lap& usual = UsualLap(world, round.entries);
  const RoundSpan span{{number, round.step.value_or(static_cast<int32_t>(number))},
                       world.elapsed,
                       std::max<Micros>(usual.own + usual.wait, 0),
                       round.began_at};
  const Micros lost =
      ChargeLateRanks(world, round, span, usual) + ChargeNetwork(world, round, span);
  ++world.rounds_compared;
  world.elapsed += span.length;
  if (number >= thresholds::kRoundsOfSetUp) SortSamples(world, round, number);
  if (number > 0) AddToHistory(world, round, span, lost);
}

void CloseOldestRound(WorldPace& world) {
  const uint32_t number = world.rounds.begin_position();
  CompareLaps(world, *world.rounds.At(number), number);
  world.next_round = number + 1;
  world.rounds.DropBefore(world.next_round);
}

}  // namespace

void BeginRounds(const Process& process) {
  WorldPace& world = PaceOfWorld(process);
  const uint32_t members = process.members.empty() ? 0 : process.members[0]->group->members.size();
  world.size = std::max({world.size, ++world.begun, members});
}

WorldPace::Round* OpenRound(const Process& process, uint32_t number, Micros now) {
  WorldPace& world = PaceOfWorld(process);
  if (number < world.next_round || world.rounds.GapTo(number) > MostOpenRounds(world))
    return nullptr;
  WorldPace::Round& round = world.rounds.Reach(number);
  if (round.began_at == 0) round.began_at = now;
  return &round;
}

void AddSample(WorldPace::Round& round, Process& process, Sample sample) {
  // In a very large job, the samples of a late rank come when there are enough of the others.
  if (round.samples.size() < (process.pace.losses ? 2 : 1) * kMaxSamplesOfRound)
    round.samples.emplace_back(&process, std::move(sample));
}

void EndLap(Process& process, Micros now) {
  WorldPace& world = PaceOfWorld(process);
  ProcessPace& pace = process.pace;
  if (pace.round < world.next_round) {
    world.absent -= world.absent > 0;
    return;
  }
  while (world.rounds.GapTo(pace.round) > MostOpenRounds(world)) CloseOldestRound(world);
  if (WorldPace::Round* round = OpenRound(process, pace.round, now)) {
    ++round->reported;
    if (!round->step) round->step = pace.step;
    if (pace.is_whole) round->entries.push_back({&process, std::move(pace.lap)});
  }
  while (!world.rounds.empty()) {
    const WorldPace::Round& oldest = *world.rounds.At(world.rounds.begin_position());
    const uint64_t open = world.rounds.end_position() - world.rounds.begin_position();
    if (oldest.reported + world.absent < world.size) {
      const bool is_overdue = open > 3 && now - oldest.began_at > thresholds::kWaitForLaps;
      if (!is_overdue && open <= MostOpenRounds(world)) return;
      if (oldest.reported > 1) world.absent = world.size - oldest.reported;
    }
    CloseOldestRound(world);
  }
}

void EndRounds(const Process& process) {
  WorldPace& world = PaceOfWorld(process);
  if (++world.ended < world.begun) return;
  while (!world.rounds.empty()) CloseOldestRound(world);
}

}  // namespace lockstep
