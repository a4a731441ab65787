#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/site.h"

namespace lockstep {

// The arguments that members must agree on.
struct Signature {
  std::string operation;
  std::optional<uint64_t> count;
  std::string dtype;
  uint32_t element_bytes = 0;
  std::string reduction;
  std::optional<uint32_t> root;
  bool captured = false;

  uint64_t bytes() const { return count.value_or(0) * element_bytes; }
  bool operator==(const Signature&) const = default;
};

enum class Difference {
  kNone,
  kDtypeOfEqualBytes,  // Harmless to the transport, since nothing is reduced.
  kOperation,
  kDtype,
  kCount,
  kReduction,
  kRoot,
  kCapture,
};

Difference Compare(const Signature& a, const Signature& b);
inline bool IsFatal(Difference difference) { return difference >= Difference::kOperation; }

// Equal for signatures that do not differ in this way.
uint64_t HashOf(const Signature& signature, Difference aspect);

inline constexpr size_t kMaxCounters = 4;

// All that repeats from call to call and from rank to rank.
struct CallSpec {
  Signature signature;
  std::vector<uint64_t> send_counts;
  std::vector<uint64_t> receive_counts;
  std::string shown_as;
  std::optional<std::vector<uint64_t>> shape;
  Interned<Site> site;
  std::vector<Label> labels;  // Innermost first.
  bool in_backward = false;

  // Derived from the above by Complete().
  uint64_t signature_hash = 0;
  uint64_t use_hash = 0;           // Of its place and the operation that it is shown as.
  std::vector<uint32_t> keys;      // Indices of the string labels.
  std::vector<uint32_t> counters;  // Indices of the integer labels that a Call has room for.

  void Complete();
  const Label* KeyFrom(uint64_t source) const;
};

struct Call {
  static constexpr int32_t kTooLarge = INT32_MIN;

  Interned<CallSpec> spec;
  std::array<int32_t, kMaxCounters> counters{};  // The values of spec->counters.
};

}  // namespace lockstep
