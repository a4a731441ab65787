#pragma once

#include <map>

#include "collector/checks/alignment/blame.h"

namespace lockstep {

struct KeyHolders {
  Ranks ranks;
  CallRef call;
  const Label* key = nullptr;  // One of the call's.
};

// Keys that differ, though nothing says that they should be equal.
struct PrivateKeys {
  std::vector<KeyHolders> commonest;  // Two.
  bool had_agreed = false;
};

// Keys that ranks had agreed on, and that now differ.
struct UnequalKeys {
  std::vector<KeyHolders> commonest;
  UnequalCalls calls;
};

// Finds calls that match in every argument but carry different keys, so that nothing hangs and the
// wrong values may be summed. Keys prove nothing, so this is at most a warning.
class KeysCheck {
 public:
  Diagnoses Run(const CheckInput& input);

 private:
  struct Explained {
    std::optional<Diagnosis> diagnosis;
    bool is_final = false;
  };

  std::map<uint64_t, Explained> explained_;
};

}  // namespace lockstep
