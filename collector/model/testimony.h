// What a job said of its own failure, as opposed to what was recorded of it. It has at most one
// call for each process, no history, and seldom the members of a group.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/model/call.h"

namespace lockstep {

struct Process;

// The line that a fact was read from.
struct Quote {
  Secret file;
  uint64_t line = 0;
  Secret text;

  bool operator==(const Quote&) const = default;
};

// A call or a set-up that a process gave up on. It has no place in a channel.
struct FailedWait {
  enum class Failure {
    kTimedOut,
    kLostPeer,
    kRefused,        // The backend found that the members' calls differ.
    kWatchdogStuck,  // In the driver, so that it could not say which call had timed out.
  };
  enum class Type { kCollective, kMessage, kSetUp };

  Failure failure = Failure::kTimedOut;
  Type type = Type::kCollective;
  const Backend* backend = &backends::kUnknown;
  Signature signature;
  std::optional<uint64_t> number;     // In its group, from 1.
  std::string group;                  // Empty if unknown.
  bool group_name_is_shared = false;  // Otherwise other groups may go by that name too.
  std::optional<Rank> group_rank;
  Micros waited = 0;
  Ranks awaited;                                         // Those that it names as absent.
  std::optional<std::pair<uint32_t, uint32_t>> arrived;  // So many of so many.
  uint32_t repeats = 0;  // Lines of other processes that were dropped for resembling its own.
  Stack stack;
  Quote quote;
};

struct Testimony {
  // The default group's.
  struct Counters {
    int64_t enqueued = 0;
    int64_t completed = 0;
    Quote quote;
  };

  // A connection failed. The fault is more likely the peer's or the link's than its own.
  struct LinkFault {
    std::string peer_address;
    std::string peer_host;     // Empty if unknown.
    bool is_hardware = false;  // Otherwise a socket closed, as it does when any process ends.
    Quote quote;
  };

  std::optional<FailedWait> wait;
  std::optional<Counters> counters;
  std::optional<LinkFault> link_fault;
  std::optional<Quote> unanswering;  // NCCL asked it for its state in vain.
  bool is_given_up_for_dead = false;
  std::vector<Quote> quotes;  // Of its exception, its end or its telling call.

  uint64_t order = 0;             // Of its failure, among those of its job.
  bool was_late = false;          // It failed only after a timeout or an interruption.
  bool was_torn_down = false;     // It lived until its launcher ended it.
  bool is_accounted_for = false;  // Its launcher told how the job ended on its host.
  bool may_have_gone_on = false;  // Its exception may have been caught.
};

// How many calls the members of one group had launched, where that is not the same for all.
struct Tally {
  struct Side {
    uint64_t calls = 0;
    uint32_t members = 0;
    Ranks ranks;  // Empty if they are not named.
    Quote quote;
  };

  std::string operation;     // Empty if all are counted.
  std::vector<Side> sides;   // The fewest calls first.
  bool stood_still = false;  // It was the same when asked again.
};

struct JobTestimony {
  std::vector<Process*> witnesses;  // Those without a rank too, which no other list has.
  std::vector<Tally> tallies;
  uint32_t world_size = 0;             // At least.
  std::optional<Quote> unequal_sizes;  // A backend got more data than it expected.
  std::optional<Quote> interruption;
  uint32_t interrupted_by = 0;
  bool hides_ranks = false;  // Some processes' words were filtered out or folded together.
  bool left_dumps = false;
  bool was_rerun = false;    // A later run of the job follows.
  bool has_records = false;  // Another source has recorded the job's calls.
};

}  // namespace lockstep
