#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/backends.h"
#include "collector/model/site.h"

namespace lockstep {

// The arguments that members must agree on. What is empty or unset is unknown, or does not apply.
struct Signature {
  std::string operation;
  std::optional<uint64_t> count;
  std::string dtype;
  uint32_t element_bytes = 0;
  std::string reduction;
  std::optional<uint32_t> root;
  bool captured = false;
  std::optional<uint64_t> graph;  // The fingerprint of the collectives that a replay runs.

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
  kGraph,
};

// What is unknown on either side never differs.
Difference Compare(const Signature& a, const Signature& b);
Difference CompareMessage(const Signature& sent, const Signature& received, const Backend& backend);
inline bool IsFatal(Difference difference) { return difference >= Difference::kOperation; }

// Equal for signatures that do not differ in this way.
uint64_t HashOf(const Signature& signature, Difference aspect);

inline constexpr size_t kMaxCounters = 4;
struct Counters : std::array<int32_t, kMaxCounters> {
  // The array's own comparison calls memcmp.
  bool operator==(const Counters& other) const {
    using Words = std::array<uint64_t, 2>;
    const auto [low, high] = std::bit_cast<Words>(*this);
    const auto [other_low, other_high] = std::bit_cast<Words>(other);
    return low == other_low && high == other_high;
  }
};

// All that repeats from call to call and from rank to rank.
struct CallSpec {
  Signature signature;
  std::vector<uint64_t> send_counts;  // For and from each member, in a ragged exchange.
  std::vector<uint64_t> receive_counts;
  bool counts_are_folded = false;  // They and the shape are unknown, but each call has a balance.
  std::string shown_as;
  std::optional<std::vector<uint64_t>> shape;
  Interned<Site> site;
  std::vector<Label> labels;  // Innermost first.
  bool in_backward = false;
  uint32_t graph_ordinal = 0;  // Among the graphs that captured the group, from 1.
  uint64_t graph_bytes = 0;
  // It was made in an `except` or a `finally`, for an exception of this type.
  std::string handled_type;
  Interned<Site> handled_raised_at;

  // Derived from the above by Complete().
  OperationRules rules;
  uint32_t known_arguments = 0;
  uint64_t signature_hash = 0;
  uint64_t message_hash = 0;       // Equal for a send and a receive that fit exactly.
  uint64_t use_hash = 0;           // Of its path and the operation that it is shown as.
  std::vector<uint32_t> keys;      // Indices of the string labels that members should agree on.
  std::vector<uint32_t> counters;  // Indices of the integer labels that a Call has room for.
  std::array<uint64_t, kMaxCounters> counter_sources{};
  std::optional<uint8_t> step_counter;  // Of those, the outermost that does not count epochs.

  bool is_unawaited = false;
  bool is_plain = false;  // Members that make this very call agree, with no further look.

  void Complete();
  const Label* LabelAs(Label::Role role) const;
  const Label* KeyFrom(uint64_t source) const;
  // As the user knows it: NCCL's barrier is an all_reduce.
  const std::string& shown() const { return shown_as.empty() ? signature.operation : shown_as; }
  bool IsBarrier() const { return shown() == "barrier"; }
  bool NeedsEveryMember() const { return rules.needs_every_member && signature.count != 0U; }
  // Elements for and from a member in an exchange among all, where they are known.
  std::optional<uint64_t> SentTo(Rank member) const { return ShareOf(send_counts, member); }
  std::optional<uint64_t> ExpectedFrom(Rank member) const {
    return ShareOf(receive_counts, member);
  }

 private:
  std::optional<uint64_t> ShareOf(const std::vector<uint64_t>& counts, Rank member) const;
};

struct Call {
  static constexpr int32_t kTooLarge = INT32_MIN;

  Interned<CallSpec> spec;
  Counters counters{};  // The values of spec->counters.

  void AddToStep(int64_t more) {
    if (spec && spec->step_counter) counters[*spec->step_counter] += static_cast<int32_t>(more);
  }
  bool operator==(const Call&) const = default;
};

}  // namespace lockstep
