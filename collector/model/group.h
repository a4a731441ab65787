#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/model/backends.h"
#include "collector/model/channel.h"

namespace lockstep {

struct Process;

inline constexpr uint32_t kMaxGroupSize = 1 << 20;

// Thread numbers modulo 64. Two that share a bit are taken for one, in processes that have so many.
using ThreadSet = uint64_t;
constexpr ThreadSet ThreadBit(uint32_t thread) { return uint64_t{1} << (thread % 64); }

// A member's call to destroy, finalize or abort its group.
struct Closing {
  std::string operation;  // Empty if unknown.
  bool aborted = false;
  Stack stack;
  std::optional<uint32_t> thread;  // While it is known not to have returned.
  uint32_t live_graphs = 0;
  Stack graph_stack;
  bool waits_for_host_peers = false;
  Micros entered_us = 0;
  Micros seen_at = 0;
  // It is made in an `except` or a `finally`, for an exception of this type.
  std::string handled_type;
  Secret handled_message;
  Stack handled_raised_at;
};

// One rank of a group.
struct Member {
  Group* group = nullptr;
  Rank rank = 0;  // Within the group.
  Rank global = 0;
  Process* process = nullptr;  // Null until one announces it.
  Stack made_at;               // Its site is null if that is not known.
  bool began_joining = false;  // The whole group, rather than one peer.
  bool receives_from_anyone = false;
  bool superseded = false;   // Its process has since made a new default group.
  uint32_t gaps_before = 0;  // The process's count of gaps when it announced the group.
  std::vector<Sequence*> sequences;
  ThreadSet threads = 0;
  Micros progress_us = 0;  // When a call last finished, on the process's clock.
  std::unique_ptr<Closing> closed;

  bool IsGivenUp() const { return superseded || (closed && closed->aborted); }
};

// Matching a call writes to its own group alone, so groups can be checked apart.
struct Group {
  struct Duplicate {
    Rank rank;
    Process* process;
  };

  uint32_t serial = 0;  // Numbers an attempt's groups as they were first seen.
  const Backend* backend = &backends::kUnknown;
  bool has_exchanges = false;
  std::string name;
  std::string label;  // What the user calls it, such as its mesh dimension. Often empty.
  std::vector<Secret> store_prefixes;
  bool whole_world = false;
  uint32_t world = 0;
  bool has_own_numbering = false;  // Its world's ranks are not the job's.
  std::pair<uint64_t, uint32_t> key;
  std::string store_host;     // As a member names it, if any does by other than a loopback address.
  std::string loopback_host;  // Where a member has reached its store by such an address.
  Ranks declared_members;     // Empty if they are the whole world, or unknown.
  Micros timeout = 0;         // As it was made. The job may have raised it since.
  bool ambiguous = false;     // Another group may have the same key.
  Micros began_at = 0;

  std::vector<Member> members;
  uint32_t announced = 0;
  uint32_t closed = 0;
  std::vector<Duplicate> duplicates;

  // By type, then for a pair by sender, receiver and tag.
  std::map<std::tuple<Channel::Type, Rank, Rank, int32_t>, Channel> channels;

  size_t budget_used = 0;
  std::optional<Unchecked> stopped;
  std::map<Unchecked, uint64_t> uncompared_calls;  // On channels that are otherwise checked.

  std::optional<Unchecked> WhyUnchecked() const {
    if (!stopped && ambiguous && announced < members.size()) return Unchecked::kUnclearGroup;
    return stopped;
  }
  bool IsChecked() const { return !WhyUnchecked(); }
};

}  // namespace lockstep
