#include "collector/checks/membership.h"

#include <algorithm>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

Ranks RanksOf(const Group& group, bool announced) {
  Ranks ranks;
  for (const Member& member : group.members) {
    if ((member.process != nullptr) == announced) ranks.push_back(member.global);
  }
  return Sorted(std::move(ranks));
}

// Whether somebody waits for `group` to form while a rank that it needs has made `other` instead.
// PyTorch names groups by counting, so disjoint groups may share a name and do no harm.
bool IsStarvedBy(const Group& group, const Group& other) {
  if (std::ranges::none_of(group.members, &Member::began_joining)) return false;
  if (group.backend->key_is_unique) return true;
  // A group that is whole by itself may belong to an earlier life of its ranks.
  const bool is_whole = other.announced == other.members.size();
  if (is_whole && (other.members.size() == 1 || other.closed > 0 || other.backend->is_rendezvous))
    return false;
  const Ranks elsewhere = RanksOf(other, true);
  return std::ranges::any_of(group.members, [&](const Member& member) {
    return member.process == nullptr && std::ranges::binary_search(elsewhere, member.global);
  });
}

Diagnosis BrokenSetUp(std::any evidence, const std::vector<const Group*>& groups) {
  Diagnosis diagnosis(Kind::kInit, Severity::kError, Grounds::kProved, Layer::kSetUp,
                      std::move(evidence));
  diagnosis.order = UINT32_MAX;
  for (const Group* group : groups) {
    diagnosis.order = std::min<Micros>(diagnosis.order, group->serial);
    diagnosis.began_at = std::max(diagnosis.began_at, group->began_at);
    diagnosis.explains.groups.push_back(group->serial);
    for (const Member& member : group->members) {
      if (member.process != nullptr) diagnosis.explains.processes.push_back(member.process->id);
    }
    for (const Group::Duplicate& duplicate : group->duplicates)
      diagnosis.explains.processes.push_back(duplicate.process->id);
  }
  diagnosis.id = diagnosis.order;
  // Once a rank's count of groups has shifted, its later groups are contested too.
  diagnosis.concerns.processes = diagnosis.explains.processes;
  return diagnosis;
}

Stack WhereItWaits(const Process& process) {
  if (!process.joins.empty()) return process.joins.front().stack;
  return process.pending.empty() ? Stack{} : Stack{process.pending.front().call.spec->site};
}

Diagnosis ExplainVariants(const Attempt& attempt, std::vector<const Group*> variants) {
  std::ranges::stable_sort(variants, std::greater{}, &Group::announced);
  const auto variant_of = [](const Group& group) {
    const auto first = std::ranges::find_if(
        group.members, [](const Member& member) { return member.process != nullptr; });
    return UnequalGroups::Variant{GroupRef(group), RanksOf(group, true), first->made_at,
                                  first->made_at.site ? Stack{} : WhereItWaits(*first->process)};
  };
  const auto is_world = [&](const Group* group) {
    return group->name == kDefaultGroupName || group->backend->is_rendezvous ||
           (group->name.empty() && group == &attempt.groups.front());
  };
  const Group& reference = *variants[0];
  const Group& odd = *variants[1];
  Diagnosis diagnosis = BrokenSetUp(
      UnequalGroups{variant_of(odd), variant_of(reference), is_world(&reference) || is_world(&odd)},
      variants);
  for (const Group* variant : variants) {
    const bool is_right = variant == &reference && reference.announced > odd.announced;
    Ranks& side = is_right ? diagnosis.waiting : diagnosis.culprits;
    side = United(side, RanksOf(*variant, true));
  }
  diagnosis.awaits_members = !Without(RanksOf(reference, false), diagnosis.culprits).empty();
  return diagnosis;
}

Diagnosis ExplainDuplicates(const Group& group) {
  const Group::Duplicate& duplicate = group.duplicates.front();
  const Member& member = group.members[duplicate.rank];
  const Ranks unclaimed = RanksOf(group, false);
  const auto meant_rank = [&](const Group::Duplicate& each) -> std::optional<Rank> {
    const Member& claimed = group.members[each.rank];
    const auto [right, wrong] = claimed.process->identity.rank == claimed.global
                                    ? std::pair(claimed.process, each.process)
                                    : std::pair(each.process, claimed.process);
    const std::optional<Rank> meant = wrong->identity.rank;
    return right->identity.rank == claimed.global && meant &&
                   std::ranges::binary_search(unclaimed, *meant)
               ? meant
               : std::nullopt;
  };
  Diagnosis diagnosis =
      BrokenSetUp(DuplicateRank{duplicate.rank, static_cast<uint32_t>(group.members.size()),
                                member.made_at, ProcessRef(*member.process),
                                ProcessRef(*duplicate.process), unclaimed, meant_rank(duplicate)},
                  {&group});
  diagnosis.id = Mix(diagnosis.id, 1);
  for (const Group::Duplicate& each : group.duplicates)
    diagnosis.culprits.push_back(meant_rank(each).value_or(group.members[each.rank].global));
  diagnosis.culprits = Sorted(std::move(diagnosis.culprits));
  return diagnosis;
}

}  // namespace

Diagnoses MembershipCheck::Run(const CheckInput& input) {
  Diagnoses found;
  for (const Attempt::GroupKey& key : input.attempt.contested) {
    const std::vector<Group*>& variants = input.attempt.groups_by_key.at(key);
    if (std::ranges::any_of(variants, &Group::ambiguous)) continue;
    std::vector<const Group*> rivals;
    for (const Group* group : variants) {
      if (!group->duplicates.empty()) found.push_back(ExplainDuplicates(*group));
      if (std::ranges::any_of(variants, [&](const Group* other) {
            return other != group && (IsStarvedBy(*group, *other) || IsStarvedBy(*other, *group));
          })) {
        rivals.push_back(group);
      }
    }
    if (rivals.empty()) continue;
    Diagnosis& diagnosis = found.emplace_back(ExplainVariants(input.attempt, rivals));
    diagnosis.is_held_back = diagnosis.awaits_members &&
                             !input.HasHeardOut(diagnosis.began_at, thresholds::kWaitForMembers);
  }
  return found;
}

}  // namespace lockstep
