#include "collector/guard/router.h"

namespace lockstep {
namespace {

// A worker of torchrun tells its node of the collector while it is still starting.
constexpr uint32_t kTicksToLearnOfUpstream = 4;

}  // namespace

GuardRouter::GuardRouter(ToMember to_member, ToUpstream to_upstream)
    : to_member_(std::move(to_member)),
      to_upstream_(std::move(to_upstream)),
      referee_([this](uint64_t, const guard::Reply& reply) { to_member_(reply); }) {}

void GuardRouter::UseNewUpstream() {
  const bool had_upstream = std::exchange(has_upstream_, true);
  for (const auto& [member, party] : by_member_) {
    const bool may_have_lost_calls =
        party->way == Way::kRemote || (party->way == Way::kUndecided && party->has_calls());
    if (had_upstream && may_have_lost_calls) Decide(*party, Way::kLost);
  }
  for (const auto& [group, party] : undecided_) {
    for (const guard::Request& request : party->requests) to_upstream_(request);
  }
}

std::shared_ptr<GuardRouter::Party> GuardRouter::PartyFor(const guard::Join& join) {
  const auto known = undecided_.find(join.group);
  if (known != undecided_.end()) {
    std::shared_ptr<Party> party = known->second;
    if (!party->members.contains(join.rank) && party->first.host == join.host) return party;
    Decide(*party, has_upstream_ ? Way::kRemote : Way::kLocal);
  }
  return undecided_[join.group] = std::make_shared<Party>(Party{join});
}

void GuardRouter::Take(guard::Request request) {
  const uint64_t member = request.member;
  const auto* join = std::get_if<guard::Join>(&request.body);
  if (join != nullptr && !by_member_.contains(member))
    (by_member_[member] = PartyFor(*join))->members[join->rank] = member;
  const auto known = by_member_.find(member);
  if (known == by_member_.end()) return;
  const std::shared_ptr<Party> party = known->second;

  if (party->way == Way::kUndecided && party->members.size() == party->first.size)
    Decide(*party, Way::kLocal);
  if (std::holds_alternative<guard::Leave>(request.body)) {
    if (party->way == Way::kUndecided) Decide(*party, has_upstream_ ? Way::kRemote : Way::kLocal);
    by_member_.erase(member);
  }
  if (party->way == Way::kLocal) return referee_.Take(0, std::move(request));
  if (party->way == Way::kLost) return;
  if (has_upstream_) to_upstream_(request);
  if (party->way == Way::kUndecided) party->requests.push_back(std::move(request));
}

void GuardRouter::Decide(Party& party, Way way) {
  if (party.way == Way::kUndecided) undecided_.erase(party.first.group);
  party.way = way;
  std::vector<guard::Request> requests = std::exchange(party.requests, {});
  if (way == Way::kRemote) return;
  for (const auto& [rank, member] : party.members) {
    if (has_upstream_) to_upstream_({member, guard::Leave{}});
    if (way == Way::kLost) {
      to_member_({.member = member,
                  .kind = guard::Reply::Kind::kUnguarded,
                  .text = "the collector's node cannot be reached"});
    }
  }
  if (way != Way::kLocal) return;
  for (guard::Request& request : requests) referee_.Take(0, std::move(request));
}

void GuardRouter::TakeFromUpstream(const guard::Reply& reply) {
  const auto known = by_member_.find(reply.member);
  if (known == by_member_.end() || reply.kind == guard::Reply::Kind::kAlive) return;
  Party& party = *known->second;
  if (party.way == Way::kUndecided && reply.kind != guard::Reply::Kind::kGoAhead)
    Decide(party, Way::kRemote);
  if (party.way == Way::kUndecided || party.way == Way::kRemote) to_member_(reply);
}

void GuardRouter::Disconnect(uint64_t first, uint64_t last) {
  for (auto each = by_member_.lower_bound(first); each != by_member_.end() && each->first <= last;)
    Take({each++->first, guard::Leave{}});
}

void GuardRouter::Tick(bool upstream_is_connected) {
  referee_.Tick();
  if (upstream_is_connected) return;
  for (const auto& [group, party] : std::map(undecided_)) {
    const uint32_t limit = has_upstream_ ? kGuardTicksToAppear : kTicksToLearnOfUpstream;
    if (party->has_calls() && ++party->ticks_waited > limit)
      Decide(*party, has_upstream_ ? Way::kLost : Way::kLocal);
  }
}

}  // namespace lockstep
