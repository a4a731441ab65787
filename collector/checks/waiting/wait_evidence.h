#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "collector/checks/alignment/when.h"
#include "collector/checks/ending/end_reason.h"
#include "collector/checks/waiting/wait_causes.h"
#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/references.h"

namespace lockstep {

// Ranks that wait in one node.
struct WaitRef {
  Wait::Type type = Wait::Type::kCall;
  Ranks ranks;
  Ranks waits_for;
  GroupRef group;
  std::optional<CallRef> call;
  std::optional<uint64_t> position;  // Among the group's collectives.
  Stack stack;                       // Of a join or a close.
  Stack made_at;
  std::string closed_by;  // The operation, for a close.
  bool is_set_up = false;
  std::vector<Secret> store_prefixes;
  When when;
};

// Ranks that wait, and what is at the end of their chain.
struct Waiting {
  struct Cycle {
    // Where a rank left its usual order, if that is what blames it.
    struct Deviation {
      Ranks ranks;
      CallRef made;
      CallRef usual;
      GroupRef made_on;
      GroupRef usual_on;
      // They are just the members of this group, and have moved from it to the default one.
      std::optional<GroupRef> left_group;
    };

    Ranks members;
    size_t length = 0;
    Rank odd_rank = 0;  // It waits in the chain's first step, and the last step needs it.
    WaitRef needing;
    std::optional<Deviation> deviation;
    std::vector<Location> locations;  // If it is only possible.
    bool has_set_up = false;
    bool has_message = false;
    bool has_close = false;
    bool has_unnamed_members = false;  // A group does not say which processes it still lacks.
    bool stores_differ = false;        // The odd rank and those that need it make one group apart.
  };
  struct Absent {
    std::vector<Location> locations;
    Ranks unseen;
    bool on_device = false;
  };
  struct LiveGraph {
    uint32_t graphs = 0;
    Stack captured_at;
  };
  struct Unfinished {
    bool all_started = false;
  };
  struct Lagging {
    ProcessRef first;
  };
  struct Departed {
    std::optional<EndRef> end;  // Empty if it has only given the group up.
  };
  struct Unknown {
    bool can_pair = false;
    Ranks ranks;
    std::string host;  // If they are all on one, other than the waiting rank's.
  };

  // What its severity rests on, beyond its length.
  enum class Remark { kNone, kTimedOut, kInterrupted, kRecordsEnd, kStandstill, kLengthUnknown };

  std::variant<Lagging, Cycle, Absent, LiveGraph, Unfinished, Departed, Unknown> cause{Lagging{}};
  WaitRef first;
  std::vector<WaitRef> chain;
  std::optional<Micros> waited;  // Unknown in a snapshot.
  std::optional<Micros> lasted;  // Once it is over.
  Remark remark = Remark::kNone;
  bool was_watched = false;  // From outside, so a set-up may have lasted longer than `waited`.
};

inline constexpr size_t kMaxWaitsInChain = 12;

// All but its id and its times.
Diagnosis DiagnoseWait(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause,
                       Severity severity, Grounds grounds);

}  // namespace lockstep
