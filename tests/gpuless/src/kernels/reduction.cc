// sum, max, min, any and all, along any dimensions.
#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/family.h"

namespace gpuless {
namespace {

// at::OffsetCalculator: from an element's index to its byte offset in each of `Tensors` tensors.
template <size_t Tensors>
struct Offsets {
  static constexpr unsigned kMaxDimensions = 25;
  struct Size {
    uint32_t value, unused_magic, unused_shift;
  };
  unsigned dimensions;
  std::array<Size, kMaxDimensions> sizes;
  std::array<std::array<uint32_t, Tensors>, kMaxDimensions> strides;

  size_t of(uint32_t index, size_t tensor) const {
    size_t offset = 0;
    for (unsigned d = 0; d < dimensions; index /= sizes[d++].value) {
      offset += size_t{index % sizes[d].value} * strides[d][tensor];
    }
    return offset;
  }
};

// at::native::ReduceOp, for operations that carry no state.
template <class T>
struct Reduction {
  char unused_operation;
  T identity;
  uint32_t element_size, inputs_per_output, outputs;
  std::array<int, 13> unused_launch_shape;
  Offsets<1> within_output;
  Offsets<2> of_output;  // In the output tensor, then of its first input.
  const char* input;
  char* output;
};

enum class Operation { kSum, kMax, kMin };

template <class T, Operation Op>
T combine(T a, T b) {
  if (Op == Operation::kSum) return T(Wrapping<T>(a) + Wrapping<T>(b));
  return Op == Operation::kMax ? std::max(a, b) : std::min(a, b);
}

template <class T, Operation Op>
CUresult reduce(const Launch& launch) {
  const auto r = argument<Reduction<T>>(launch, 0);
  if (r.element_size != sizeof(T) || !is_allocated(r.input) || !is_allocated(r.output)) {
    return unknown_layout("reduction");
  }
  return run(launch, [=] {
    for (uint32_t out = 0; out < r.outputs; ++out) {
      const char* first = r.input + r.of_output.of(out, 1);
      T value = r.identity;
      for (uint32_t in = 0; in < r.inputs_per_output; ++in) {
        value = combine<T, Op>(value, load<T>(first + r.within_output.of(in, 0)));
      }
      *reinterpret_cast<T*>(r.output + r.of_output.of(out, 0)) = value;
    }
  });
}

// nonzero() sizes its result by this count, and printing a tensor calls it. Zero is a safe answer;
// whatever the recycled buffer held could ask for gigabytes.
CUresult count_no_nonzeros(const Launch& launch) {
  int* const count = argument<int*>(launch, 1);
  return is_allocated(count) ? run(launch, [=] { *count = 0; }) : unknown_layout("nonzero");
}

}  // namespace

Launcher find_reduction(const KernelName& name) {
  if (name.has("DeviceReduceSingleTileKernel") && name.has("NonZeroOp")) return count_no_nonzeros;
  if (!name.has("::reduce_kernel<")) return nullptr;
  if (name.has("ReduceOp<bool,")) {
    if (name.has("::or_kernel_cuda")) return reduce<bool, Operation::kMax>;
    if (name.has("::and_kernel_cuda")) return reduce<bool, Operation::kMin>;
  }
  return find_by_type([&]<class T>(T, const std::string& type) -> Launcher {
    if (!name.has("ReduceOp<" + type + ", at::native::func_wrapper_t<" + type + ",")) {
      return nullptr;
    }
    if (name.has("::sum_functor<")) return reduce<T, Operation::kSum>;
    if (name.has("::MaxNanFunctor<")) return reduce<T, Operation::kMax>;
    return name.has("::MinNanFunctor<") ? reduce<T, Operation::kMin> : nullptr;
  });
}

}  // namespace gpuless
