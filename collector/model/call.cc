#include "collector/model/call.h"

#include <algorithm>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

bool Differ(const std::string& a, const std::string& b) {
  return !a.empty() && !b.empty() && a != b;
}

template <typename T>
bool Differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && a != b;
}

}  // namespace

Difference Compare(const Signature& a, const Signature& b) {
  if (Differ(a.operation, b.operation)) return Difference::kOperation;
  if (Differ(a.graph, b.graph)) return Difference::kGraph;
  const bool other_dtype = Differ(a.dtype, b.dtype);
  if (other_dtype) {
    const bool equal_bytes =
        a.count && b.count ? a.bytes() == b.bytes() : a.element_bytes == b.element_bytes;
    if (!equal_bytes || RulesOf(a.operation).reduces) return Difference::kDtype;
  } else if (Differ(a.count, b.count)) {
    return Difference::kCount;
  }
  if (Differ(a.reduction, b.reduction)) return Difference::kReduction;
  if (Differ(a.root, b.root)) return Difference::kRoot;
  if (a.captured != b.captured) return Difference::kCapture;
  return other_dtype ? Difference::kDtypeOfEqualBytes : Difference::kNone;
}

Difference CompareMessage(const Signature& sent, const Signature& received,
                          const Backend& backend) {
  if (!sent.count || !received.count) return Difference::kNone;
  if (!Differ(sent.dtype, received.dtype)) {
    const bool fits =
        backend.receive_may_be_larger ? sent.count <= received.count : sent.count == received.count;
    return fits ? Difference::kNone : Difference::kCount;
  }
  if (sent.bytes() == received.bytes()) return Difference::kDtypeOfEqualBytes;
  return backend.receive_may_be_larger && sent.bytes() < received.bytes() ? Difference::kNone
                                                                          : Difference::kDtype;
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
    case Difference::kGraph:
      return signature.graph.value_or(0);
    default:
      return 0;
  }
}

void CallSpec::Complete() {
  rules = RulesOf(signature.operation);
  known_arguments = !signature.operation.empty() + !signature.dtype.empty() +
                    !signature.reduction.empty() + signature.count.has_value() +
                    signature.root.has_value() + signature.graph.has_value();
  signature_hash = Mix(0, signature.operation);
  for (const Difference aspect : {Difference::kDtype, Difference::kCount, Difference::kReduction,
                                  Difference::kRoot, Difference::kCapture, Difference::kGraph}) {
    signature_hash = Mix(signature_hash, HashOf(signature, aspect));
  }
  message_hash = Mix(HashOf(signature, Difference::kDtype), HashOf(signature, Difference::kCount));
  is_plain = !signature.operation.empty() && send_counts.empty();
  keys.clear();
  counters.clear();
  use_hash = Mix(site->path, shown());
  is_unawaited = !site->own.empty() && site->frames[site->own.front()]->unawaited_use_line != 0;
  for (uint32_t i = 0; i < labels.size(); ++i) {
    if (labels[i].text) {
      // Parts that are only gathered or sent do not meet each other.
      const Label::Role role = labels[i].role;
      if (role != Label::Role::kThread && (role != Label::Role::kPackedKeys || rules.reduces))
        keys.push_back(i);
    } else if (counters.size() < kMaxCounters) {
      if (!CountsEpochs(labels[i])) step_counter = counters.size();
      counter_sources[counters.size()] = labels[i].source;
      counters.push_back(i);
    }
  }
}

const Label* CallSpec::LabelAs(Label::Role role) const {
  const auto found = std::ranges::find(labels, role, &Label::role);
  return found == labels.end() || !found->text ? nullptr : &*found;
}

const Label* CallSpec::KeyFrom(uint64_t source) const {
  for (const uint32_t key : keys) {
    if (labels[key].source == source) return &labels[key];
  }
  return nullptr;
}

std::optional<uint64_t> CallSpec::ShareOf(const std::vector<uint64_t>& counts, Rank member) const {
  if (member < counts.size()) return counts[member];
  return counts.empty() && rules.is_exchange && rules.needs_every_member ? signature.count
                                                                         : std::nullopt;
}

}  // namespace lockstep
