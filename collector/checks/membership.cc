#include "collector/checks/membership.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/advice.h"
#include "collector/checks/describe.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

Ranks SeatedRanks(const Group& group) {
  Ranks ranks;
  for (const Seat& seat : group.seats) {
    if (seat.process != nullptr) ranks.push_back(seat.global);
  }
  return Sorted(std::move(ranks));
}

const Seat& FirstSeated(const Group& group) {
  return *std::ranges::find_if(group.seats,
                               [](const Seat& seat) { return seat.process != nullptr; });
}

// Whether somebody waits for `group` to form while a rank that it needs has made `other` instead.
// PyTorch names groups by counting, so disjoint groups may share a name and do no harm.
bool IsStarvedBy(const Group& group, const Group& other) {
  if (std::ranges::none_of(group.seats, &Seat::began_joining)) return false;
  if (group.backend == Backend::kNccl) return true;
  // A group that is whole by itself may belong to an earlier life of its ranks.
  const bool is_whole = other.seated == other.seats.size();
  if (is_whole &&
      (other.seats.size() == 1 || other.closed > 0 || other.backend == Backend::kRendezvous))
    return false;
  const Ranks elsewhere = SeatedRanks(other);
  return std::ranges::any_of(group.seats, [&](const Seat& seat) {
    return seat.process == nullptr && std::ranges::binary_search(elsewhere, seat.global);
  });
}

std::string NameMembers(const Group& group) {
  if (!group.declared_members.empty()) return NameRanks(Sorted(group.declared_members));
  return group.seats.size() == 1 ? "rank 0" : fmt::format("ranks 0-{}", group.seats.size() - 1);
}

Finding ExplainVariants(const Attempt& attempt, std::vector<const Group*> variants) {
  std::ranges::stable_sort(variants, std::greater{}, &Group::seated);
  const Group& reference = *variants[0];
  const Group& odd = *variants[1];
  const bool decided = reference.seated > odd.seated;
  Finding finding{.kind = Kind::kInit};
  Ranks involved;
  for (const Group* variant : variants) {
    const Ranks ranks = SeatedRanks(*variant);
    Ranks& side = decided && variant == &reference ? finding.waiting : finding.culprits;
    side.insert(side.end(), ranks.begin(), ranks.end());
    involved.insert(involved.end(), ranks.begin(), ranks.end());
    finding.began_at = std::max(finding.began_at, variant->began_at);
  }
  finding.culprits = Sorted(std::move(finding.culprits));
  involved = Sorted(std::move(involved));
  finding.awaits_members = std::ranges::any_of(reference.seats, [&](const Seat& seat) {
    return !std::ranges::binary_search(involved, seat.global);
  });

  const auto where = [](const Group& group) {
    const Stack& stack = FirstSeated(group).made_at;
    return stack.site ? " at " + Where(*stack.site) : "";
  };
  const bool is_world = reference.name == "0" || reference.backend == Backend::kRendezvous ||
                        (reference.name.empty() && &reference == &attempt.groups.front()) ||
                        (odd.name.empty() && &odd == &attempt.groups.front());
  if (is_world || reference.name.empty()) {
    finding.summary =
        fmt::format("{} passed {} size {}{}, where {} passed {}", NameRanks(SeatedRanks(odd)),
                    is_world ? "world" : "communicator", odd.seats.size(), where(odd),
                    NameRanks(SeatedRanks(reference)), reference.seats.size());
    finding.advice = advice::kWorldSize;
  } else {
    finding.summary =
        fmt::format("{} made {} of {}{}, where {} made it of {}{}", NameRanks(SeatedRanks(odd)),
                    NameGroup(odd), NameMembers(odd), where(odd), NameRanks(SeatedRanks(reference)),
                    NameMembers(reference), where(reference));
    finding.details.emplace_back(
        "Groups are paired by counting new_group calls, so a call that one rank leaves out or "
        "moves shifts all its later groups.");
    finding.advice = advice::kNewGroup;
  }
  for (const Group* group : {&odd, &reference}) {
    Cite(finding, SeatedRanks(*group), FirstSeated(*group).made_at);
  }
  return finding;
}

Finding ExplainDuplicates(const Group& group) {
  const Group::Duplicate& duplicate = group.duplicates.front();
  const Seat& seat = group.seats[duplicate.rank];
  Finding finding{.kind = Kind::kInit, .advice = std::string(advice::kDuplicateRank)};
  for (const Group::Duplicate& each : group.duplicates) {
    finding.culprits.push_back(group.seats[each.rank].global);
  }
  finding.culprits = Sorted(std::move(finding.culprits));
  finding.summary = fmt::format(
      "two processes claim rank {} of {}{}: pid {} on {} and pid {} on {}", duplicate.rank,
      group.seats.size(), seat.made_at.site ? " at " + Where(*seat.made_at.site) : "",
      seat.process->pid, seat.process->host, duplicate.process->pid, duplicate.process->host);
  Ranks unclaimed;
  for (const Seat& other : group.seats) {
    if (other.process == nullptr) unclaimed.push_back(other.global);
  }
  if (!unclaimed.empty()) {
    finding.details.push_back(
        fmt::format("No process has claimed {}.", NameRanks(Sorted(unclaimed))));
  }
  finding.began_at = group.began_at;
  Cite(finding, finding.culprits, seat.made_at);
  return finding;
}

void Break(Round& round, const Group& group) {
  round.broken_groups.insert(&group);
  for (const Seat& seat : group.seats) {
    if (seat.process != nullptr) round.caught.insert(seat.process);
  }
  for (const Group::Duplicate& duplicate : group.duplicates) round.caught.insert(duplicate.process);
}

}  // namespace

void CheckMembership(Round& round) {
  // Ranks make a group within moments of each other, and the majority needs them all.
  constexpr Micros kWaitForMembers = 150 * kMillisecond;
  std::vector<std::pair<uint32_t, Finding>> found;
  for (const Attempt::GroupKey& key : round.attempt.contested) {
    const std::vector<Group*>& variants = round.attempt.groups_by_key.at(key);
    if (std::ranges::any_of(variants, &Group::ambiguous)) {
      for (Group* variant : variants) variant->unchecked = true;
      continue;
    }
    std::vector<const Group*> rivals;
    for (const Group* group : variants) {
      if (!group->duplicates.empty()) {
        Break(round, *group);
        found.emplace_back(group->serial, ExplainDuplicates(*group));
      }
      if (std::ranges::any_of(variants, [&](const Group* other) {
            return other != group && (IsStarvedBy(*group, *other) || IsStarvedBy(*other, *group));
          })) {
        rivals.push_back(group);
      }
    }
    if (rivals.empty()) continue;
    for (const Group* rival : rivals) Break(round, *rival);
    Finding finding = ExplainVariants(round.attempt, rivals);
    if (!finding.awaits_members || round.HasHeardOut(finding.began_at, kWaitForMembers)) {
      found.emplace_back(rivals.front()->serial, std::move(finding));
    }
  }
  // Once the counts have shifted, every later group is contested too.
  if (found.empty()) return;
  const auto first = std::ranges::min_element(found, {}, [](auto& entry) { return entry.first; });
  round.Claim("membership", std::move(first->second));
}

}  // namespace lockstep
