// What a rank's present stack says of the values that a statement read when the rank passed it.
#pragma once

#include "collector/model/process.h"

namespace lockstep {

struct Witness {
  Witness() = default;
  // `makes_call`: it is of the side that made the call at `position`.
  Witness(const Sequence& sequence, uint64_t position, bool makes_call);

  // Null unless the variable has surely not changed since. The branch is on the way to `call`, in
  // that call's own frame at `depth` from the outermost.
  const TestedValue* ValueAt(const Call& call, size_t depth, const Branch& branch,
                             const Secret& name) const;

  Rank rank = 0;
  const Stack* stack = nullptr;  // Where it raised, is or closed its group, if that is known.
  bool makes_call = false;
  bool is_near = false;  // It has made no call past that position.
};

}  // namespace lockstep
