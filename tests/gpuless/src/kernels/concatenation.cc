// torch.cat of flat tensors, which is how DDP and object collectives pack their messages.
#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/family.h"

namespace gpuless {
namespace {

// One input per grid row, each copied to its offset in the output.
template <size_t Width>
CUresult concatenate(const Launch& launch) {
  constexpr unsigned kBatch = 128;
  struct Inputs {
    std::array<const char*, kBatch> data;
    std::array<uint32_t, kBatch> offset, unused, count;
  };
  char* const output = argument<char*>(launch, 0);
  const Inputs inputs = argument<Inputs>(launch, 1);
  const unsigned used = launch.grid.y;
  if (used > kBatch || !is_allocated(output)) return unknown_layout("cat");
  for (unsigned i = 0; i < used; ++i) {
    if (inputs.count[i] && !is_allocated(inputs.data[i])) return unknown_layout("cat");
  }
  return run(launch, [=] {
    for (unsigned i = 0; i < used; ++i) {
      std::copy_n(inputs.data[i], inputs.count[i] * Width, output + inputs.offset[i] * Width);
    }
  });
}

}  // namespace

Launcher find_concatenation(const KernelName& name) {
  // 32-bit indices, one dimension, a batch of 128, contiguous inputs.
  if (!name.has("CatArrayBatchedCopy") || !name.has("u>, unsigned int, 1, 128, 1")) return nullptr;
  if (name.has("OpaqueType<1u>")) return concatenate<1>;
  if (name.has("OpaqueType<2u>")) return concatenate<2>;
  if (name.has("OpaqueType<4u>")) return concatenate<4>;
  return name.has("OpaqueType<8u>") ? concatenate<8> : nullptr;
}

}  // namespace gpuless
