#pragma once

#include <map>
#include <memory>

#include "collector/guard/referee.h"

namespace lockstep {

// Takes a node's requests to whoever can judge them: its own referee if all of a group's members
// are on the node, and else the one beside the collector. It does no I/O.
//
// Which it is shows only when the last member joins. Until then requests go upstream, and a copy is
// kept. Members are numbered within the node.
class GuardRouter {
 public:
  using ToMember = std::function<void(const guard::Reply&)>;
  using ToUpstream = std::function<void(const guard::Request&)>;

  GuardRouter(ToMember to_member, ToUpstream to_upstream);

  // It may not be connected yet. Whatever an earlier one was told is lost.
  void UseNewUpstream();

  void Take(guard::Request request);
  void TakeFromUpstream(const guard::Reply& reply);
  // For the members with numbers in this range.
  void Disconnect(uint64_t first, uint64_t last);
  void Tick(bool upstream_is_connected);

 private:
  enum class Way { kUndecided, kLocal, kRemote, kLost };

  // Those of a group's members that are on this node.
  struct Party {
    guard::Join first;
    Way way = Way::kUndecided;
    std::map<uint32_t, uint64_t> members;  // By rank.
    std::vector<guard::Request> requests;  // While it is undecided.
    uint32_t ticks_waited = 0;

    bool has_calls() const { return requests.size() > members.size(); }
  };

  std::shared_ptr<Party> PartyFor(const guard::Join& join);
  void Decide(Party& party, Way way);

  ToMember to_member_;
  ToUpstream to_upstream_;
  Referee referee_;
  bool has_upstream_ = false;
  std::map<uint64_t, std::shared_ptr<Party>> by_member_;
  std::map<uint64_t, std::shared_ptr<Party>> undecided_;  // By group.
};

}  // namespace lockstep
