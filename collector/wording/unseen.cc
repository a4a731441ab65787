#include "collector/wording/unseen.h"

#include <fmt/core.h>

namespace lockstep {
namespace {

constexpr std::string_view kTryStacks =
    "A hang there shows only in the ranks' stacks, which `lockstep attach` compares.";
constexpr std::string_view kTryWithoutOwnAllReduce =
    "Start it with --disable-custom-all-reduce to have them go through NCCL and be checked.";

struct UnseenEntry {
  std::string_view title;
  std::string_view advice;
};

// In the order of Unseen.
constexpr UnseenEntry kUnseenEntries[] = {
    {"JAX on the CPU", kTryStacks},
    {"MPI", kTryStacks},
    {"UCC", "If PyTorch makes them, choose its nccl or gloo backend to have them checked."},
    {"NVSHMEM", kTryStacks},
    {"DeepEP", "Choose your framework's all-to-all dispatcher to have them checked."},
    {"PyTorch's symmetric memory",
     "Turn off what uses it, such as async tensor parallelism, to have them checked."},
    {"vLLM's own all-reduce", kTryWithoutOwnAllReduce},
    {"SGLang's own all-reduce", kTryWithoutOwnAllReduce}};

}  // namespace

std::vector<UnseenCollectives> WordUnseen(const Model& model) {
  std::vector<UnseenCollectives> worded;
  for (const Unseen library : model.unseen) {
    // On GPUs JAX calls NCCL, and many a PyTorch job imports JAX without using it.
    if (library == Unseen::kJax && model.calls > 0) continue;
    const auto& [title, advice] = kUnseenEntries[static_cast<int>(library)];
    worded.push_back(
        {std::string(NameOf(library)), std::string(title),
         library == Unseen::kJax
             ? "the job loaded JAX, whose collectives on the CPU lockstep cannot see"
             : fmt::format("the job set up {}, whose collectives lockstep cannot see", title),
         std::string(advice)});
  }
  return worded;
}

}  // namespace lockstep
