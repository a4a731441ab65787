#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/facts/facts.h"
#include "collector/sources/dumps/jobs.h"

namespace lockstep::dumps {

// A job's groups, and where each rank's calls stand in them.
struct Layout {
  enum class Numbering {
    kRecorded,  // The dumps' own numbers agree between members.
    kCounted,   // They do not, but every dump lists its calls from the first.
    kUnknown,
  };

  struct Group {
    std::string name;
    Ranks members;
    const Backend* backend = nullptr;
    Micros timeout = 0;
    Numbering numbering = Numbering::kRecorded;
  };

  struct Membership {
    uint32_t group = 0;
    Rank rank = 0;  // Within the group.
    // For a group that the dump lists no call of: how many collectives the rank has made there.
    CallCount collectives;
  };

  // The messages from one member to another, which no dump numbers.
  struct Pair {
    bool from_start = false;
    // Otherwise, where each side's listed messages begin, so that the oldest pending ones meet.
    uint64_t first_sent = 0;
    uint64_t first_received = 0;
  };
  using PairKey = std::tuple<uint32_t, Rank, Rank>;  // Group, sender and receiver.

  // Throws InputError past the limits of bounds.h.
  Layout(const Job& job, const Catalogue& catalogue);

  // Empty if the message cannot be placed in its group.
  std::optional<PairKey> PairOf(const Membership& membership, const Operation& message) const;

  uint32_t world_size = 0;
  std::vector<Group> groups;
  // By global rank. A dump's own groups come first, in their order. A member has only a lower bound
  // where its dump does not show how far it has got.
  std::map<Rank, std::vector<Membership>> members;
  std::map<PairKey, Pair> pairs;
};

}  // namespace lockstep::dumps
