#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "proto/format.h"

namespace lockstep {

// The secret that a collector, its senders and its consoles share.
using Key = std::array<uint8_t, 32>;

// From LOCKSTEP_KEY, or else from ~/.config/lockstep/key, which is made if it is missing. Throws
// InputError, with the fix.
Key LoadKey();
std::string ToHex(const Key& key);

struct Endpoint {
  // Loads the key, unless `insecure` or the address is a file that only its owner may open.
  static Endpoint At(std::string address, bool insecure);

  std::string address;
  std::optional<Key> key;
};

class AddressTaken : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace lockstep
