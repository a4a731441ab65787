#pragma once

#include <vector>

#include "collector/checks/waiting/process_waits.h"
#include "collector/model/attempt.h"

namespace lockstep {

// Who waits for whom: the one answer that findings, the console and the metrics all use. A node is
// one call of a group, or its forming or closing, however many ranks wait in it. An edge says that
// a member cannot do its part before another node is over.
struct WaitGraph {
  enum class Certainty {
    kSure,
    kUnlessBrief,  // The call might finish without that member, but would then have done so soon.
    kLikely,       // The member has always used the stream that is held up.
    kAssumed,      // The facts do not say whether the one waits for the other.
    kPossible,     // The member is waiting too, but might not be held up by it.
  };

  struct Edge {
    size_t node = 0;
    const Member* member = nullptr;
    size_t wait = 0;  // The member's, in that node.
    Certainty certainty = Certainty::kSure;
  };

  struct Absentee {
    const Member* member = nullptr;
    const Process* process = nullptr;  // Null if none was ever seen.
    bool on_device = false;            // Its host has made the call, and its GPU has not got there.
  };

  struct Node {
    Wait::Type type = Wait::Type::kCall;
    const Group* group = nullptr;
    const Channel* channel = nullptr;  // Null for a join or a close.
    uint64_t position = 0;
    std::vector<size_t> waits;
    std::vector<Edge> edges;
    std::vector<Absentee> absent;        // They wait for nobody.
    std::vector<const Member*> unknown;  // No fresh records tell where they are.
    std::vector<const Process*> gone;    // They ended before they had done their part.
    size_t started = 0;                  // Members whose kernel is known to run.
    bool has_live_graph = false;         // Closing waits for a CUDA graph to be freed.
    bool lacks_unnamed_member = false;   // Its edges go to all processes that might be that one.
    bool finished_on_some = false;
    bool is_moving = false;  // It may be over, or about to be.

    bool LacksNothing() const {
      return edges.empty() && absent.empty() && unknown.empty() && gone.empty() && !has_live_graph;
    }
  };

  // Waits younger than `min_age` are left out: their ranks count as on the move.
  WaitGraph(const Attempt& attempt, Micros now, Micros min_age);

  const Wait& FirstIn(size_t node) const { return waits[nodes[node].waits.front()]; }
  const Wait& LongestIn(size_t node) const;
  Ranks RanksIn(size_t node) const;
  // These nodes, and then all that wait behind them.
  std::vector<size_t> WithAllBehind(std::vector<size_t> nodes) const;

  std::vector<Wait> waits;
  std::vector<Node> nodes;
  std::vector<std::vector<size_t>> behind;  // By node: those with an edge to it.
  // Snapshots that lack a call which a peer has finished, and so were taken before the peer's.
  std::set<const Process*> stale;
};

}  // namespace lockstep
