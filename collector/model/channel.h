#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "collector/model/call.h"
#include "collector/model/loop_watch.h"
#include "collector/model/pace.h"
#include "collector/model/routine.h"
#include "collector/model/thresholds.h"
#include "collector/model/window.h"

namespace lockstep {

struct Channel;
struct Group;
struct Member;

// Why calls were not compared.
enum class Unchecked : uint8_t {
  kLost,
  kMemberUnheard,
  kTooFarApart,
  kRenumbered,
  kAnySource,
  kMixedWithMessages,
  kUnknownOperation,
  kUnknownBackend,
  kUnpaired,
  kUnclearGroup,
  kOverBudget,
  kCountsUnheard,
};

// One member's calls on a channel. Those that equal the channel's shared call take no room here,
// so ranks that agree share one sequence.
struct Sequence {
  static constexpr uint32_t kSeveralStreams = UINT32_MAX;

  struct OwnCall {
    uint64_t position = 0;
    Call call;
  };

  Channel* channel = nullptr;
  Member* member = nullptr;
  uint64_t next = 0;               // How many calls it has made, or at least so many: see IsExact.
  uint64_t unseen_before = 0;      // Calls before this position may have been lost in a gap.
  uint64_t unobserved_before = 0;  // Calls before this one may not have been seen to finish.
  uint64_t last_launch = 0;
  uint32_t gaps_before = 0;      // The process's count of gaps when `next` was last exact.
  uint32_t stream = 0;           // The only one that its calls have used.
  uint32_t thread = UINT32_MAX;  // Of its last call.
  bool is_lower_bound = false;

  uint64_t kept_from = 0;  // It made each call from here up to `kept_until`.
  uint64_t kept_until = 0;
  Window<OwnCall> own;
  std::unique_ptr<LoopWatch> loop_watch;

  // At() has a call for each position in this range, and for no other.
  uint64_t first_kept() const;
  uint64_t end_kept() const { return kept_until; }
  const Call* At(uint64_t position) const;

  // False if nobody has announced the member, or if records were lost since its last call.
  bool IsExact() const;
};

// How far the members have got with one position.
struct Arrivals {
  Interned<CallSpec> reference;  // The arrival of which most is known.
  Micros began_at = 0;
  uint32_t count = 0;
  bool uniform = true;            // Every arrival had the very same spec.
  bool continues_launch = false;  // In one NCCL group with the position before, on the first.
  bool is_crossed = false;        // Members launched it and a neighbour in opposite orders.
  uint32_t without_counts = 0;    // Arrivals whose counts are folded.
  // Stamps of calls on other channels that members launched just before this one: the first, and
  // the latest.
  std::array<uint64_t, 2> after{};

  // Members finish together, so the one that spent least time in the call came last. That needs no
  // common clock.
  uint32_t finished = 0;
  uint32_t round = 0;  // Of the job's loop.
  uint32_t least_us = 0;
};

// How a string label at a call has compared between ranks.
struct KeySource {
  struct Disagreement {
    uint64_t position = 0;
    Micros seen_at = 0;
    bool had_agreed = false;
    uint32_t runs = 1;
  };

  Secret first_key;
  uint32_t rounds_begun = 0;  // Returns of the first key.
  uint32_t agreed_calls = 0;  // Since the last disagreement that came before trust.
  uint32_t private_calls = 0;
  bool has_varied = false;
  bool marks_branches = false;
  bool differed_last = false;
  // The first of each kind, so that a harmless one does not hide a later one.
  std::optional<Disagreement> harmless;
  std::optional<Disagreement> suspect;

  // Ranks have agreed for so long that a disagreement means something.
  bool IsTrusted() const {
    using namespace thresholds;
    if (private_calls == 0)
      return rounds_begun >= kRoundsToTrustKey || agreed_calls >= kCallsToTrustKey;
    return agreed_calls >= kCallsToTrustKeyAgain + kCallsToOutweighDifference * private_calls;
  }
  bool IsPrivate() const { return private_calls > 0 && !IsTrusted(); }
};

// Something that is allowed, or that works, but only by luck.
struct Hazard {
  enum class Type {
    kDtypeOfEqualBytes,
    kLaunchBoundary,
    kOppositeOrder,
    kUnawaited,
    kShortMessage
  };

  Type type;
  const Sequence* sequence;
  uint64_t position;
  Call call;
  Interned<CallSpec> other;  // What a peer called there; for kOppositeOrder, this rank before.
  Micros began_at = 0;
  uint32_t count = 1;
};

// Where members may have parted, though their calls match.
struct Slip {
  enum class Type {
    kSkippedIteration,  // By some member, just before the position.
    kSwappedLines,      // Of the call at the position and the one before it.
  };

  Type type;
  uint64_t position = 0;
  Micros seen_at = 0;
};

// A collective that `run --guard` kept from being carried out.
struct GuardStop {
  enum class Reason : int { kArguments, kKey, kLine };  // Numbered as in the schema.

  uint64_t position = 0;
  Reason reason = Reason::kArguments;
  Secret key_name;
  Micros seen_at = 0;
};

// Calls that must match by position: a group's collectives, its host-blocking control calls, or the
// messages from one member to another.
struct Channel {
  enum class Type { kCollective, kControl, kPair };
  static constexpr size_t kSender = 0;
  static constexpr size_t kReceiver = 1;

  struct Divergence {
    uint64_t position = 0;
    Micros began_at = 0;  // When the first member made that call.
    Micros seen_at = 0;
    // For a ragged exchange: the sender and the receiver that disagree.
    std::optional<std::pair<Rank, Rank>> pair;
    // The arrival that showed it, and what it differed from. The calls around them may be gone.
    const Sequence* sequence = nullptr;
    Interned<CallSpec> spec;
    Interned<CallSpec> reference;
  };

  struct Balance {
    uint32_t sum = 0;
    uint32_t members = 0;
  };
  // A ragged exchange whose balances do not add up, until every member's counts have come.
  struct Imbalance {
    uint64_t position = 0;
    Micros began_at = 0;
  };

  static uint32_t GroupIn(uint64_t id) { return id >> 32; }

  uint64_t id = 0;  // Within the attempt.
  Group* group = nullptr;
  Type type = Type::kCollective;
  std::vector<Sequence> sequences;  // By group rank; in a pair, kSender and kReceiver.

  uint64_t furthest = 0;  // The most calls that any member has made.
  // As of the last check: the fewest, and the fewest among the members that still report.
  uint64_t settled = 0;
  uint64_t compared = 0;
  PositionWindow<Call> shared;  // At each position, the call of the first member to get there.
  PositionWindow<Arrivals> arrivals;
  uint32_t laggard = 0;       // The index of a sequence that was at `settled`.
  bool is_unsettled = false;  // It is on its attempt's list of channels to settle.
  bool is_notable = false;    // It is on its attempt's list of channels to check.

  bool has_differing_keys = false;
  std::unique_ptr<UsualTimes> usual_times;
  std::unique_ptr<GuardStop> guard_stop;  // The first.
  std::vector<Imbalance> imbalances;      // Oldest first.
  std::vector<Hazard> hazards;
  std::vector<Slip> slips;  // The most recent.
  std::optional<Divergence> divergence;
  std::map<uint64_t, KeySource> key_sources;
  ChannelRoutine routine;
  PositionWindow<Balance> balances;
  uint64_t counts_heard = 0;  // Counts that have come after their calls.

  std::optional<Unchecked> stopped;  // From `stopped_at` on, its positions cannot be trusted.
  uint64_t stopped_at = 0;

  // Empty while its calls are compared.
  std::optional<Unchecked> WhyUnchecked() const;
  bool IsChecked() const { return !WhyUnchecked(); }
};

inline uint64_t Sequence::first_kept() const {
  const uint64_t shared_from =
      channel->shared.empty() ? kept_until : channel->shared.begin_position();
  return std::min(std::max(kept_from, shared_from), kept_until);
}

inline const Call* Sequence::At(uint64_t position) const {
  if (position < first_kept() || position >= kept_until) return nullptr;
  if (!own.empty() && position <= own.back().position) {
    if (position == own.back().position) return &own.back().call;
    const auto found = std::ranges::lower_bound(own, position, {}, &OwnCall::position);
    if (found->position == position) return &found->call;
  }
  return channel->shared.At(position);
}

// The sender and the receiver, if these two members of a ragged exchange disagree.
std::optional<std::pair<Rank, Rank>> FindUnequalCounts(const Sequence& a, const Sequence& b,
                                                       uint64_t position);

}  // namespace lockstep
