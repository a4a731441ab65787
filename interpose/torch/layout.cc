#include "interpose/torch/layout.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "interpose/runtime/libraries.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

// The vtable pointer and the counts that start every reference-counted object.
constexpr size_t kObjectHeaders[] = {16, 24};
constinit std::atomic<size_t> object_header = 0;

// A TensorImpl keeps five sizes and five strides in place, then its offset, count and type.
constexpr size_t kInlineDimensions = 5;
constexpr size_t kCountAfterSizes = (2 * kInlineDimensions + 1) * sizeof(int64_t);
constexpr size_t kTypeAfterSizes = kCountAfterSizes + sizeof(int64_t);
constexpr size_t kLatestSizesOffset = 128;
constinit std::atomic<size_t> type_offset = 0;

struct Sizes {
  const int64_t* data;
  size_t count;
};

constinit Original sizes_function("_ZNK3c1010TensorImpl12sizes_customEv", "libc10.so");

bool StringAtStartsWith(const void* object, size_t offset, std::string_view expected) {
  const auto characters = ReadIfMapped<const char*>(static_cast<const char*>(object) + offset);
  std::string found(expected.size(), '\0');
  return characters && CopyIfMapped(found.data(), *characters, found.size()) && found == expected;
}

// Where the sizes are or, with more than five, the pointer to them.
size_t FindTypeOffset(const void* impl, const Sizes& sizes, uint64_t count) {
  for (size_t at = 0; at <= kLatestSizesOffset; at += sizeof(void*)) {
    const void* found = sizes.count <= kInlineDimensions ? static_cast<const char*>(impl) + at
                                                         : FieldAt<const void*>(impl, at);
    if (found == sizes.data && FieldAt<uint64_t>(impl, at + kCountAfterSizes) == count) {
      return at + kTypeAfterSizes;
    }
  }
  return 0;
}

// The C interface's aoti_torch_get_dtype is too new, and toString allocates.
Dtype ReadDtype(const void* impl, const Sizes& sizes, uint64_t count) {
  size_t offset = type_offset.load(std::memory_order_relaxed);
  if (offset == 0) [[unlikely]] {
    offset = FindTypeOffset(impl, sizes, count);
    if (offset == 0) return Dtype::kNone;
    type_offset = offset;
  }
  const auto type = FieldAt<uint16_t>(impl, offset);
  return type < static_cast<uint16_t>(Dtype::kFirstNccl) ? static_cast<Dtype>(type) : Dtype::kNone;
}

}  // namespace

std::optional<uint64_t> ReadBackendTimeout(const void* options) {
  // The timeout comes first, and the backend's name follows it.
  for (const size_t header : kObjectHeaders) {
    const size_t name = header + sizeof(int64_t);
    if (StringAtStartsWith(options, name, "gloo") || StringAtStartsWith(options, name, "nccl")) {
      object_header = header;
      return std::max<int64_t>(0, FieldAt<int64_t>(options, header));
    }
  }
  return std::nullopt;
}

[[gnu::hot]] Reduction ReadReduction(const void* options) {
  const size_t header = object_header.load(std::memory_order_relaxed);
  if (header == 0) return Reduction::kNone;
  return std::min(FieldAt<Reduction>(options, header), Reduction::kNone);
}

int32_t ReadRootAfterReduction(const void* options) {
  const size_t header = object_header.load(std::memory_order_relaxed);
  // A ReduceOp holds the operation and a pointer.
  return header == 0 ? kNoRoot : FieldAt<int64_t>(options, header + 2 * sizeof(void*));
}

int32_t ReadRoot(const void* options) { return FieldAt<int64_t>(options, 0); }

std::optional<uint16_t> ReadStorePort(const void* store, std::string_view host) {
  // The timeout, the host and the port. A string is one word or four, the second being its length.
  for (const size_t header : kObjectHeaders) {
    const size_t name = header + sizeof(int64_t);
    if (host.empty() || !StringAtStartsWith(store, name, host)) continue;
    const bool is_long = FieldAt<size_t>(store, name + sizeof(void*)) == host.size();
    return FieldAt<uint16_t>(store, name + (is_long ? 4 : 1) * sizeof(void*));
  }
  return std::nullopt;
}

[[gnu::hot]] TensorFacts ReadTensor(const Tensor& tensor) {
  TensorFacts facts;
  auto* read_sizes = sizes_function.As<Sizes(const void*)>();
  if (read_sizes == nullptr) return facts;
  const Sizes sizes = read_sizes(tensor.impl);
  facts.count = 1;
  for (const int64_t size : std::span(sizes.data, sizes.count)) facts.count *= size;
  facts.rows = sizes.count > 0 ? sizes.data[0] : 1;
  if (sizes.count <= kMaxDimensions) {
    facts.shape.dimensions = sizes.count;
    std::copy_n(sizes.data, sizes.count, facts.shape.sizes);
  }
  facts.dtype = ReadDtype(tensor.impl, sizes, facts.count);
  // The first field is the storage, which a sparse tensor lacks.
  const size_t header = object_header.load(std::memory_order_relaxed);
  facts.sparse = header != 0 && FieldAt<void*>(tensor.impl, header) == nullptr;
  return facts;
}

}  // namespace lockstep
