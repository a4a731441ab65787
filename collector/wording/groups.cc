// Wording for groups that cannot form, and hosts that cannot be heard.
#include "collector/checks/membership.h"
#include "collector/checks/reachability.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

std::string NameMembers(const GroupRef& group) {
  if (!group.declared_members.empty()) return NameRanks(Sorted(group.declared_members));
  return group.size == 1 ? "rank 0" : fmt::format("ranks 0-{}", group.size - 1);
}

std::string At(const Stack& stack) { return stack.site ? " at " + Where(*stack.site) : ""; }

}  // namespace

LOCKSTEP_WORDING(UnequalGroups, groups) {
  const auto& [odd, reference, is_world] = groups;
  if (is_world || reference.group.name.empty()) {
    out.Summary("{} passed {} size {}{}, where {} passed {}", NameRanks(odd.ranks),
                is_world ? "world" : "communicator", odd.group.size, At(odd.made_at),
                NameRanks(reference.ranks), reference.group.size);
    out.Advise(advice::kWorldSize);
  } else {
    out.Summary("{} made {} of {}{}, where {} made it of {}{}", NameRanks(odd.ranks),
                NameGroup(odd.group), NameMembers(odd.group), At(odd.made_at),
                NameRanks(reference.ranks), NameMembers(reference.group), At(reference.made_at));
    out.Detail(
        "Groups are paired by counting new_group calls, so a call that one rank leaves out or "
        "moves shifts all its later groups.");
    out.Advise(advice::kNewGroup);
  }
  out.Cite(odd.ranks, odd.made_at);
  out.Cite(reference.ranks, reference.made_at);
  out.Cite(odd.ranks, odd.waits_at);
  out.Cite(reference.ranks, reference.waits_at);
}

LOCKSTEP_WORDING(DuplicateRank, duplicate) {
  out.Summary("two processes claim rank {} of {}{}: {} and {}", duplicate.rank, duplicate.size,
              At(duplicate.made_at), out.Name(duplicate.first), out.Name(duplicate.second));
  if (duplicate.meant)
    out.Detail("One of them was launched as rank {}, and passed {} instead.", *duplicate.meant,
               duplicate.rank);
  if (!duplicate.unclaimed.empty())
    out.Detail("No process has claimed {}.", NameRanks(duplicate.unclaimed));
  out.Advise(advice::kDuplicateRank);
  out.Cite(out.finding.culprits, duplicate.made_at);
}

LOCKSTEP_WORDING(Outage, outage) {
  constexpr size_t kMaxNamed = 4;
  size_t named = 0;
  for (auto host = outage.hosts.begin(); host != outage.hosts.end() && named < kMaxNamed; ++host)
    out.Summary("{}{}", named++ > 0 ? ", " : "", out.redactor.Host(*host));
  if (named < outage.hosts.size())
    out.Summary(" and {}", Count(outage.hosts.size() - named, "more host"));
  if (outage.ended_at) {
    return out.Summary(" {} unreachable for {}", named == 1 ? "was" : "were",
                       NameDuration(*outage.ended_at - outage.began_at));
  }
  out.Summary(" {} unreachable: no records come from {}", named == 1 ? "is" : "are",
              NameRanks(outage.ranks));
  out.Advise(advice::kUnreachable);
}

}  // namespace lockstep
