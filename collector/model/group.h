#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/model/call.h"
#include "collector/model/leaps.h"
#include "collector/model/units.h"
#include "collector/model/window.h"

namespace lockstep {

struct Channel;
struct Group;
struct Process;
struct Track;

// Thread numbers modulo 64. Two that share a bit are taken for one, in processes that have so many.
using ThreadSet = uint64_t;
constexpr ThreadSet ThreadBit(uint32_t thread) { return uint64_t{1} << (thread % 64); }

// One rank of a group.
struct Seat {
  Group* group = nullptr;
  Rank rank = 0;  // Within the group.
  Rank global = 0;
  Process* process = nullptr;  // Null until one announces it.

  Stack made_at;               // Its site is null if that is not known.
  bool began_joining = false;  // The whole group, rather than one peer.
  bool receives_from_anyone = false;
  uint32_t gaps_before = 0;  // The process's count of gaps when it took the seat.
  std::vector<Track*> tracks;
  ThreadSet threads = 0;
  Micros progress_us = 0;  // When a call last finished, on the process's clock.

  struct Closing {
    bool aborted = false;
    Stack stack;
    Micros seen_at = 0;
  };
  std::optional<Closing> closed;
};

// One seat's calls on a channel.
struct Track {
  static constexpr uint32_t kSeveralStreams = UINT32_MAX;

  Channel* channel = nullptr;
  Seat* seat = nullptr;
  uint64_t next = 0;
  uint32_t gaps_before = 0;        // The process's count of gaps when `next` was last known.
  uint64_t unseen_before = 0;      // Calls before this position may have been lost in a gap.
  uint64_t unobserved_before = 0;  // Calls before this one may not have been seen to finish.
  uint32_t stream = 0;             // The only one that its calls have used.
  uint64_t last_launch = 0;
  uint64_t first_kept = 0;
  Window<Call> kept;
  std::unique_ptr<LeapWatch> leap_watch;

  const Call* At(uint64_t position) const {
    return position - first_kept < kept.size() ? &kept[position - first_kept] : nullptr;
  }
  uint64_t end_kept() const { return first_kept + kept.size(); }
  // False if nobody sits here, or if records were lost since its last call.
  bool IsKnown() const;
};

// What the members did at one position.
struct Slot {
  Interned<CallSpec> first;
  Micros began_at = 0;
  uint32_t arrivals = 0;
  bool uniform = true;            // Every arrival had the very same spec.
  bool continues_launch = false;  // In one NCCL group with the position before, on the first.
  // Calls on other channels that members launched just before this one: the first, and the latest.
  std::array<std::pair<const Channel*, uint64_t>, 2> after{};

  // Members finish together, so the one that spent least time in the call came last. That needs no
  // common clock.
  uint32_t finished = 0;
  Micros total_us = 0;
  Micros least_us = 0;
  Process* latest = nullptr;
};

// How a string label at a call has compared between ranks.
struct KeySource {
  std::string first_key;
  uint32_t rounds_begun = 0;  // Returns of the first key, up to the first disagreement.
  uint32_t agreed_calls = 0;
  bool has_varied = false;
  std::optional<uint64_t> differs_at;
  Micros differs_since = 0;
  uint32_t disagreements = 0;  // Runs of them.
  bool differed_last = false;

  // Ranks agreed for several rounds, so that a disagreement means something.
  bool trusted() const { return rounds_begun >= 3 || agreed_calls >= 8; }
};

// Something that is allowed, or that works, but only by luck.
struct Hazard {
  enum class Type { kDtypeOfEqualBytes, kLaunchBoundary, kOppositeOrder };
  Type type;
  const Track* track;
  uint64_t position;
  Call call;
  Interned<CallSpec> other;  // What a peer called there; for kOppositeOrder, this rank before.
  Micros began_at = 0;
  uint32_t count = 1;
};

// A sequence of calls that must match by position: a group's collectives, its host-blocking
// control calls, or the messages from one member to another.
struct Channel {
  enum class Type { kCollective, kControl, kPair };
  static constexpr size_t kSender = 0;
  static constexpr size_t kReceiver = 1;

  Group* group = nullptr;
  Type type = Type::kCollective;
  std::vector<Track> tracks;  // By group rank; in a pair, kSender and kReceiver.

  uint64_t furthest = 0;  // The most calls that any member has made.
  uint64_t settled = 0;   // The fewest, as of the last check.
  uint64_t first_slot = 0;
  Window<Slot> slots;
  bool unsettled = false;  // It is on its attempt's list of channels to settle.
  bool unchecked = false;  // Positions can no longer be trusted.

  struct Divergence {
    uint64_t position = 0;
    Micros began_at = 0;  // When the first member made that call.
    Micros seen_at = 0;
    // For a ragged exchange: the sender and the receiver that disagree.
    std::optional<std::pair<Rank, Rank>> pair;
  };
  std::optional<Divergence> divergence;
  std::map<uint64_t, KeySource> key_sources;

  Slot* SlotAt(uint64_t position) {
    return position - first_slot < slots.size() ? &slots[position - first_slot] : nullptr;
  }
  const Slot* SlotAt(uint64_t position) const {
    return const_cast<Channel*>(this)->SlotAt(position);
  }
  bool IsChecked() const;
};

enum class Backend { kNccl, kGloo, kTorchNccl, kRendezvous };

struct Group {
  uint32_t serial = 0;  // Numbers an attempt's groups as they were first seen.
  Backend backend = Backend::kNccl;
  std::string name;
  bool whole_world = false;
  Ranks declared_members;  // Empty if they are the whole world, or unknown.
  Micros timeout = 0;
  bool ambiguous = false;
  bool unchecked = false;
  Micros began_at = 0;

  std::vector<Seat> seats;
  uint32_t seated = 0;

  uint32_t closed = 0;

  struct Duplicate {
    Rank rank;
    Process* process;
  };
  std::vector<Duplicate> duplicates;

  // By type, then for a pair by sender, receiver and tag.
  std::map<std::tuple<Channel::Type, Rank, Rank, int32_t>, Channel> channels;

  bool IsChecked() const { return !unchecked && (!ambiguous || seated == seats.size()); }
};

inline bool Channel::IsChecked() const {
  if (unchecked || !group->IsChecked()) return false;
  return type != Type::kPair || !tracks[kReceiver].seat->receives_from_anyone;
}

}  // namespace lockstep
