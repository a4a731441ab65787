#include "collector/checks/slowness/slowdowns.h"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

constexpr size_t kMaxHosts = 8;
constexpr size_t kMaxPlacesKept = 3;
constexpr size_t kMaxMarksKept = 64;

struct Share {
  const Process* process;
  const Losses* losses;
};
using Shares = std::vector<Share>;

bool IsWarmUp(const Losses& losses, const WorldPace& world) {
  return 4 * losses.early >= 3 * losses.lost &&
         (world.next_round >= 2 * thresholds::kRoundsOfWarmUp ||
          3 * losses.last.round < 2 * world.next_round);
}

bool Counts(const Losses& losses, const WorldPace& world) {
  return losses.is_significant && !losses.HasFaded(world.elapsed) && !IsWarmUp(losses, world);
}

// Code that merely runs longer is starved for longer too, so most of the delay must be that.
SlowCause CauseOf(const Shares& shares) {
  Hindrance sum;
  Micros late = 0;
  for (const Share& share : shares) {
    sum.Add(share.losses->hindrance);
    late += share.losses->late;
  }
  if (2 * sum.gc >= late) return SlowCause::kGc;
  if (2 * sum.device >= late) return SlowCause::kDevice;
  return 3 * sum.starved >= 2 * late ? SlowCause::kCpu : SlowCause::kCode;
}

std::vector<Losses::Place> ExtraPlaces(const Shares& shares, const WorldPace& world) {
  std::map<uint64_t, Losses::Place> by_path;
  double laps = 0;
  Micros late = 0;
  for (const Share& share : shares) {
    laps += share.losses->sampled_laps;
    late += share.losses->late;
    for (const Losses::Place& place : share.losses->places) {
      Losses::Place& sum = by_path[place.site->path];
      sum = {place.site, sum.time + place.time};
    }
  }
  const double scale = laps / std::max(world.laps_on_time, 1.0);
  std::vector<Losses::Place> extra;
  for (auto& [path, place] : by_path) {
    if (const auto usual = world.usual_places.find(path); usual != world.usual_places.end())
      place.time -= static_cast<Micros>(static_cast<double>(usual->second) * scale);
    if (place.site->cited() != nullptr && place.time >= late / thresholds::kPlacePart)
      extra.push_back(place);
  }
  std::ranges::stable_sort(extra, std::greater{}, &Losses::Place::time);
  extra.resize(std::min(extra.size(), kMaxPlacesKept));
  return extra;
}

uint32_t PeriodOf(const std::vector<RoundMark>& marks) {
  std::map<int64_t, size_t> strides;
  for (size_t i = 1; i < marks.size(); ++i) ++strides[int64_t{marks[i].step} - marks[i - 1].step];
  for (const auto& [stride, count] : strides) {
    if (stride > 0 && count > 1 && 4 * count >= 3 * (marks.size() - 1)) return stride;
  }
  return 0;
}

// What a rank lost in the rounds of set-up counts too, if it has gone on alike in every round.
Micros LostInSetUp(const Share& share) {
  const Losses& losses = *share.losses;
  if (share.process == nullptr || losses.marks[0].round != thresholds::kRoundsOfSetUp ||
      4 * losses.rounds < 3 * losses.last.round) {
    return 0;
  }
  return std::min(share.process->pace.kept_waiting - losses.lost,
                  thresholds::kRoundsOfSetUp * losses.Recurring() / losses.rounds);
}

// Fills in how much was lost, and when.
void AddUp(SlowdownDiagnosis& slowdown, const Shares& shares, const WorldPace& world) {
  std::map<uint32_t, RoundMark> marks;
  std::array<Micros, 2> largest{};
  double laps = 0;
  double marked_laps = 0;
  uint32_t most_rounds = 0;
  Micros until = 0;
  Micros late = 0;
  slowdown.began_after = slowdown.run = world.elapsed;
  for (const Share& share : shares) {
    const Losses& losses = *share.losses;
    slowdown.lost += losses.lost + LostInSetUp(share);
    if (losses.largest[0] > largest[0]) slowdown.call = losses.call;
    for (const Micros loss : losses.largest)
      largest = {std::max(largest[0], loss), std::max(largest[1], std::min(largest[0], loss))};
    for (const RoundMark& mark : losses.marks) marks[mark.round] = mark;
    laps += losses.rounds;
    late += losses.late;
    marked_laps += static_cast<double>(losses.marks.size());
    most_rounds = std::max(most_rounds, losses.rounds);
    until = std::max(until, losses.until);
    if (losses.last.round >= slowdown.last.round) slowdown.last = losses.last;
    if (losses.from > slowdown.began_after) continue;
    slowdown.began_after = losses.from;
    slowdown.began_at = losses.began_at;
  }
  slowdown.lost -= largest[0] - largest[1];
  slowdown.rounds = std::max(
      most_rounds, static_cast<uint32_t>(laps * static_cast<double>(marks.size()) / marked_laps));
  // Ranks that are late in the same rounds but share no loss take turns within those.
  slowdown.takes_turns = 2 * uint64_t{slowdown.rounds} > 3 * uint64_t{most_rounds} ||
                         (shares.size() > 1 && 4 * slowdown.lost > 3 * late);
  for (const auto& [round, mark] : marks) {
    const bool is_new = slowdown.marks.empty() || slowdown.marks.back().step != mark.step;
    if (is_new && slowdown.marks.size() < kMaxMarksKept) slowdown.marks.push_back(mark);
  }
  slowdown.every = PeriodOf(slowdown.marks);
  slowdown.goes_on = world.elapsed - until <= 3 * (until - slowdown.began_after) / slowdown.rounds;
}

SlowdownDiagnosis OfRanks(Shares shares, const WorldPace& world) {
  std::ranges::sort(shares, {}, [](const Share& share) { return *share.process->rank; });
  SlowdownDiagnosis slowdown{.cause = CauseOf(shares), .places = ExtraPlaces(shares, world)};
  AddUp(slowdown, shares, world);
  for (const Share& share : shares) {
    const Process& process = *share.process;
    slowdown.ranks.push_back(*process.rank);
    slowdown.is_sampled |= process.pace.is_sampled;
    if (slowdown.hosts.size() < kMaxHosts && std::ranges::count(slowdown.hosts, process.host) == 0)
      slowdown.hosts.push_back(process.host);
  }
  slowdown.ranks = Sorted(std::move(slowdown.ranks));
  return slowdown;
}

// Equal for ranks that are slow for one reason.
std::pair<SlowCause, uint64_t> ReasonOf(const Shares& shares, const WorldPace& world) {
  const SlowCause cause = CauseOf(shares);
  if (cause != SlowCause::kCode) return {cause, 0};
  const std::vector<Losses::Place> places = ExtraPlaces(shares, world);
  return {cause, places.empty() ? 0 : places[0].site->CitedLine()};
}

Micros LostBy(const Shares& shares) {
  Micros lost = 0;
  for (const Share& share : shares) lost += share.losses->lost;
  return lost;
}

// Where every rank is a little late now and then, none is slow.
Micros UsualLoss(const std::vector<const Process*>& processes) {
  std::vector<Micros> losses;
  for (const Process* process : processes)
    losses.push_back(process->pace.losses ? process->pace.losses->Recurring() : 0);
  const auto middle = losses.begin() + (std::ssize(losses) - 1) / 2;
  std::ranges::nth_element(losses, middle);
  return *middle;
}

void AddLateRanks(std::vector<SlowdownDiagnosis>& found,
                  const std::vector<const Process*>& processes, const WorldPace& world) {
  using namespace thresholds;
  std::map<std::pair<SlowCause, uint64_t>, Shares> by_reason;
  Shares others;
  const Micros usual_loss = UsualLoss(processes);
  for (const Process* process : processes) {
    const ProcessPace& pace = process->pace;
    if (pace.losses && Counts(*pace.losses, world) &&
        pace.losses->Recurring() > kStandsOutFactor * usual_loss) {
      const Share share{process, pace.losses.get()};
      by_reason[ReasonOf({share}, world)].push_back(share);
    } else if (pace.turns && pace.turns->from >= world.turns.from && Counts(world.turns, world)) {
      others.push_back({process, pace.turns.get()});
    }
  }

  // Of the ranks that take turns, one that has had only a sliver met with noise.
  const Micros sliver = LostBy(others) / std::max<Micros>(std::ssize(others), 1) / kSliverPart;
  std::erase_if(others, [&](const Share& share) { return share.losses->lost < sliver; });
  if (!others.empty()) {
    const auto reason = ReasonOf(others, world);
    const SlowdownDiagnosis turns = OfRanks(others, world);
    const Micros part = reason.first == SlowCause::kGc ? kSignificantGcPart : kSignificantTurnsPart;
    if (const auto alike = by_reason.find(reason); alike != by_reason.end()) {
      if (LostBy(others) >= LostBy(alike->second) / kSliverPart)
        alike->second.insert(alike->second.end(), others.begin(), others.end());
    } else if (turns.rounds >= kLateRounds &&
               turns.lost >= std::max(kLeastLost, (world.turns.until - turns.began_after) / part)) {
      by_reason[reason] = others;
    }
  }
  for (const auto& [reason, shares] : by_reason) {
    SlowdownDiagnosis slowdown = OfRanks(shares, world);
    const Micros lasted = world.elapsed - slowdown.began_after;
    if (slowdown.cause != SlowCause::kDevice || slowdown.lost >= lasted / kSignificantDevicePart)
      found.push_back(std::move(slowdown));
  }
}

void AddNetwork(std::vector<SlowdownDiagnosis>& found, const Attempt& attempt,
                const WorldPace& world) {
  const Losses& losses = world.network;
  const auto group = attempt.groups_by_serial.find(world.network_group);
  if (!Counts(losses, world) || group == attempt.groups_by_serial.end() ||
      2 * losses.rounds <= losses.last.round - losses.marks[0].round) {
    return;
  }
  SlowdownDiagnosis& slowdown = found.emplace_back();
  slowdown.cause = SlowCause::kNetwork;
  slowdown.group.emplace(*group->second);
  AddUp(slowdown, {{nullptr, &losses}}, world);
  for (const Member& member : group->second->members) {
    slowdown.ranks.push_back(member.global);
    if (member.process != nullptr && slowdown.hosts.size() < kMaxHosts &&
        std::ranges::count(slowdown.hosts, member.process->host) == 0) {
      slowdown.hosts.push_back(member.process->host);
    }
  }
  slowdown.ranks = Sorted(std::move(slowdown.ranks));
  if (slowdown.call->site->cited() != nullptr)
    slowdown.places.push_back({slowdown.call->site, slowdown.lost});
}

}  // namespace

std::vector<SlowdownDiagnosis> FindSlowdowns(const Attempt& attempt) {
  std::vector<SlowdownDiagnosis> found;
  for (const auto& [number, world] : attempt.paces) {
    if (!world.has_significant_losses) continue;
    std::vector<const Process*> processes;
    for (const Process* process : attempt.processes) {
      if (process->world == number && process->rank && process->pace.has_begun)
        processes.push_back(process);
    }
    if (!processes.empty()) AddLateRanks(found, processes, world);
    AddNetwork(found, attempt, world);
  }
  return found;
}

}  // namespace lockstep
