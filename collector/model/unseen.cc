#include "collector/model/unseen.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::string_view kUnseenNames[] = {
    "jax", "mpi", "ucc", "nvshmem", "deep_ep", "symmetric_memory", "vllm", "sglang"};

struct UnseenSetUp {
  Unseen library;
  std::string_view file;
  std::string_view function;
};

constexpr UnseenSetUp kUnseenSetUps[] = {
    {Unseen::kDeepEp, "/deep_ep/buffer.py", "__init__"},
    {Unseen::kDeepEp, "/deep_ep/buffers/legacy.py", "__init__"},
    {Unseen::kDeepEp, "/deep_ep/buffers/elastic.py", "__init__"},
    {Unseen::kVllm, "/vllm/distributed/device_communicators/custom_all_reduce.py",
     "create_shared_buffer"},
    {Unseen::kSglang, "/sglang/srt/distributed/device_communicators/custom_all_reduce.py",
     "create_shared_buffer"},
    {Unseen::kSglang, "/sglang/srt/distributed/device_communicators/custom_all_reduce_v2.py",
     "_register_graph_inputs_ipc"}};

}  // namespace

std::string_view NameOf(Unseen library) { return kUnseenNames[static_cast<int>(library)]; }

std::optional<Unseen> UnseenNamed(std::string_view name) {
  const auto* found = std::ranges::find(kUnseenNames, name);
  if (found == std::end(kUnseenNames)) return std::nullopt;
  return static_cast<Unseen>(found - kUnseenNames);
}

std::optional<Unseen> UnseenSetUpIn(const Frame& frame) {
  for (const UnseenSetUp& set_up : kUnseenSetUps) {
    if (frame.function.ends_with(set_up.function) && frame.file.ends_with(set_up.file))
      return set_up.library;
  }
  return std::nullopt;
}

}  // namespace lockstep
