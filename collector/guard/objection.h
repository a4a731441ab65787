// Whether the members of a group disagree on one collective.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "collector/model/call.h"
#include "proto/guard_messages.h"

namespace lockstep {

struct StatedCall {
  uint32_t rank = 0;  // Within the group.
  uint32_t global_rank = 0;
  guard::Statement statement;
};

struct Objection {
  guard::Reason reason = guard::Reason::kArguments;
  Difference difference = Difference::kNone;
  uint64_t key_source = 0;
  std::string key_name;

  // In a ragged exchange. The ranks are global.
  struct Shares {
    uint32_t sender = 0;
    uint32_t receiver = 0;
    uint64_t sent = 0;
    uint64_t expected = 0;
  };
  std::optional<Shares> shares;
};

// Null if the call has none.
const guard::Key* KeyFrom(const guard::Statement& statement, uint64_t source);

// These take the calls of any of the members.
std::optional<Objection> ObjectToArguments(std::span<const StatedCall> calls);
std::optional<Objection> ObjectToAnyKeyOrLine(std::span<const StatedCall> calls);

// Whether what looks like a disagreement may be a member making a collective by other means.
bool MayBeMiscounted(std::span<const StatedCall> calls, const Objection& objection);

}  // namespace lockstep
