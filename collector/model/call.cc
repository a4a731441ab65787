#include "collector/model/call.h"

#include "collector/model/units.h"

namespace lockstep {

Difference Compare(const Signature& a, const Signature& b) {
  if (a.operation != b.operation) return Difference::kOperation;
  const bool sized = a.count && b.count;
  const bool same_dtype = a.dtype == b.dtype;
  const bool moves_equal_bytes =
      a.reduction.empty() && (sized ? a.bytes() == b.bytes() : a.element_bytes == b.element_bytes);
  if (!same_dtype && !moves_equal_bytes) return Difference::kDtype;
  if (same_dtype && sized && *a.count != *b.count) return Difference::kCount;
  if (a.reduction != b.reduction) return Difference::kReduction;
  if (a.root != b.root) return Difference::kRoot;
  if (a.captured != b.captured) return Difference::kCapture;
  return same_dtype ? Difference::kNone : Difference::kDtypeOfEqualBytes;
}

uint64_t HashOf(const Signature& signature, Difference aspect) {
  switch (aspect) {
    case Difference::kDtype:
    case Difference::kDtypeOfEqualBytes:
      return Mix(0, signature.dtype);
    case Difference::kCount:
      return signature.count.value_or(-1);
    case Difference::kReduction:
      return Mix(0, signature.reduction);
    case Difference::kRoot:
      return signature.root.value_or(-1);
    case Difference::kCapture:
      return signature.captured ? 1 : 0;
    default:
      return 0;
  }
}

void CallSpec::Complete() {
  signature_hash = Mix(Mix(Mix(0, signature.operation), signature.dtype), signature.reduction);
  signature_hash = Mix(Mix(signature_hash, signature.count.value_or(-1)), signature.captured);
  signature_hash = Mix(signature_hash, signature.root.value_or(-1));
  use_hash = Mix(site->place, shown_as.empty() ? signature.operation : shown_as);
  for (uint32_t i = 0; i < labels.size(); ++i) {
    if (labels[i].text) {
      keys.push_back(i);
    } else if (counters.size() < kMaxCounters) {
      counters.push_back(i);
    }
  }
}

const Label* CallSpec::KeyFrom(uint64_t source) const {
  for (const uint32_t key : keys) {
    if (labels[key].source == source) return &labels[key];
  }
  return nullptr;
}

}  // namespace lockstep
