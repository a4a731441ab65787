#include "collector/sources/dumps/catalogue.h"

#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "collector/sources/dumps/bounds.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

// Which tensors have the size and dtype that members must agree on.
enum class Sized { kInputs, kOutputs, kRagged, kNeither };

struct Collective {
  std::string_view spelling;  // Found in any of its names, once their underscores are gone.
  std::string_view operation;
  Sized sized;
};

// The first match counts. Backends disagree on which side of a scatter is its input.
constexpr Collective kCollectives[] = {
    {"barrier", "barrier", Sized::kNeither},
    {"reducescatter", "reduce_scatter", Sized::kOutputs},
    {"allreduce", "all_reduce", Sized::kInputs},
    {"allgather", "all_gather", Sized::kInputs},
    {"alltoall", "all_to_all", Sized::kRagged},
    {"broadcast", "broadcast", Sized::kInputs},
    {"reduce", "reduce", Sized::kInputs},
    {"gather", "gather", Sized::kInputs},
    {"scatter", "scatter", Sized::kNeither},
};

struct Dtype {
  std::string_view recorded;
  std::string_view name;
  uint32_t bytes;
};

constexpr Dtype kDtypes[] = {
    {"Float", "float32", 4},
    {"BFloat16", "bfloat16", 2},
    {"Half", "float16", 2},
    {"Double", "float64", 8},
    {"Long", "int64", 8},
    {"Int", "int32", 4},
    {"Short", "int16", 2},
    {"Char", "int8", 1},
    {"Byte", "uint8", 1},
    {"Bool", "bool", 1},
    {"UInt16", "uint16", 2},
    {"UInt32", "uint32", 4},
    {"UInt64", "uint64", 8},
    {"ComplexHalf", "complex32", 4},
    {"ComplexFloat", "complex64", 8},
    {"ComplexDouble", "complex128", 16},
};

void SetTensor(CallSpec& spec, const Tensors& tensors, bool counted) {
  if (tensors.elements.empty()) return;
  const auto* dtype = std::ranges::find(kDtypes, tensors.first_dtype, &Dtype::recorded);
  if (dtype != std::end(kDtypes)) {
    spec.signature.dtype = dtype->name;
    spec.signature.element_bytes = dtype->bytes;
  } else if (!tensors.first_dtype.empty()) {
    // The rest are the 8-bit and packed formats, named alike but for the case.
    std::string name = KeptText(tensors.first_dtype);
    for (char& letter : name) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
    spec.signature.dtype = name;
    spec.signature.element_bytes = 1;
  }
  if (counted) {
    spec.signature.count =
        std::accumulate(tensors.elements.begin(), tensors.elements.end(), uint64_t{0});
  }
  if (tensors.elements.size() == 1) spec.shape = tensors.first_shape;
}

bool AreUneven(const Tensors& tensors) {
  return std::ranges::adjacent_find(tensors.elements, std::not_equal_to{}) !=
         tensors.elements.end();
}

void DescribeCollective(CallSpec& spec, std::string_view name, const Tensors& inputs,
                        const Tensors& outputs) {
  std::string bare(name);
  std::erase(bare, '_');
  const auto* known = std::ranges::find_if(kCollectives, [&](const Collective& collective) {
    return bare.find(collective.spelling) != bare.npos;
  });
  if (known == std::end(kCollectives)) {
    spec.shown_as = name;
    return;
  }
  spec.signature.operation = known->operation;
  if (known->sized == Sized::kNeither) return;
  const bool by_outputs = known->sized == Sized::kOutputs;
  const bool has_shares = by_outputs || known->operation.ends_with("gather");
  const bool ragged =
      known->sized == Sized::kRagged || (has_shares && AreUneven(by_outputs ? inputs : outputs));
  SetTensor(spec, by_outputs ? outputs : inputs, !ragged);
}

std::optional<Rank> RankAt(std::string_view text, size_t at) {
  Rank rank = 0;
  if (at >= text.size()) return std::nullopt;
  const auto error = std::from_chars(text.begin() + at, text.end(), rank).ec;
  return error == std::errc{} ? std::optional(rank) : std::nullopt;
}

}  // namespace

Operation DescribeOperation(std::string_view full_name, const Tensors& inputs,
                            const Tensors& outputs) {
  const std::string kept = KeptText(full_name);
  const size_t colon = kept.find(':');
  const std::string_view name = std::string_view(kept).substr(colon + 1);
  Operation operation{.backend = colon == kept.npos ? "nccl" : kept.substr(0, colon)};
  if (name == "coalesced") {
    operation.role = Operation::Role::kEndOfBatch;
  } else if (name.starts_with("send") || name.starts_with("recv")) {
    const bool sends = name.starts_with("send");
    operation.role = sends ? Operation::Role::kSend : Operation::Role::kReceive;
    operation.spec.signature.operation = sends ? "send" : "recv";
    if (const size_t arrow = name.find(sends ? "->" : "<-"); arrow != name.npos) {
      operation.own = RankAt(name, name.find(' ') + 1);
      operation.peer = RankAt(name, arrow + 2);
    }
    SetTensor(operation.spec, inputs.elements.empty() ? outputs : inputs, true);
  } else {
    DescribeCollective(operation.spec, name, inputs, outputs);
  }
  return operation;
}

std::string KeptText(std::string_view text) {
  size_t length = std::min(text.size(), kMaxTextBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::string kept(text.substr(0, length));
  if (!google::protobuf::internal::IsStructurallyValidUTF8(kept)) {
    throw InputError("is damaged: a name in it is not UTF-8; copy it again");
  }
  return kept;
}

}  // namespace lockstep::dumps
