#pragma once

#include <string>
#include <utility>

#include "collector/model/units.h"

namespace lockstep {

// Text that --redact leaves out: a key, a variable's name, an exception's message. It cannot be
// formatted, so a sentence can get it only from the Redactor.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string text) : text_(std::move(text)) {}

  const std::string& Reveal() const { return text_; }
  auto operator<=>(const Secret&) const = default;

 private:
  std::string text_;
};

inline uint64_t Mix(uint64_t seed, const Secret& secret) { return Mix(seed, secret.Reveal()); }

}  // namespace lockstep
