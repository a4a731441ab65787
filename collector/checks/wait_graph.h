#pragma once

#include <cstdint>
#include <vector>

#include "collector/model/attempt.h"

namespace lockstep {

// Who waits for whom. A node is a meeting: one call of a group, or the forming of a group, however
// many ranks wait in it. An edge says that a member cannot come before another meeting is over.
struct WaitGraph {
  struct Wait {
    Process* process = nullptr;
    const Seat* seat = nullptr;
    const PendingCall* call = nullptr;  // One of these two is set.
    const PendingJoin* join = nullptr;
    Micros age = 0;  // On the process's own clock, since its group last made progress.
    ThreadSet blocks = 0;
    bool failed = false;
    size_t meeting = 0;
  };

  enum class Certainty {
    kSure,
    kLikely,    // The call might finish without that member, or the member use another stream.
    kPossible,  // The member is waiting too, but might not be held up by it.
  };

  struct Edge {
    size_t meeting = 0;
    const Seat* member = nullptr;
    size_t wait = 0;  // The member's, in that meeting.
    Certainty certainty = Certainty::kSure;
  };

  struct Absentee {
    const Seat* seat = nullptr;
    Process* process = nullptr;  // Null if none was ever seen.
  };

  struct Meeting {
    const Group* group = nullptr;
    const Channel* channel = nullptr;  // Null for a join.
    uint64_t position = 0;
    std::vector<size_t> waits;
    std::vector<Edge> edges;
    std::vector<Absentee> absent;      // They wait for nobody.
    std::vector<const Seat*> unknown;  // No fresh records tell where they are.
    std::vector<const Process*> gone;  // They ended before they had done their part.
    bool finished_on_some = false;
    bool has_newcomer = false;  // A member has only just arrived, so it may be about to finish.
  };

  // Waits younger than `min_age` are left out: their ranks count as on the move.
  WaitGraph(const Attempt& attempt, Micros now, Micros min_age);

  const Wait& LongestIn(size_t meeting) const;

  std::vector<Wait> waits;
  std::vector<Meeting> meetings;
};

}  // namespace lockstep
