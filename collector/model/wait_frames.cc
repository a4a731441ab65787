#include "collector/model/wait_frames.h"

#include <algorithm>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

using enum Stance::Type;

struct FrameRule {
  std::string_view in_file;
  std::string_view function_start;
  Stance::Type type;
  std::string_view call = "";  // If empty, the function's own name.
};

constexpr std::string_view kC10dFile = "torch/distributed/distributed_c10d.py";

// For the Python frames that the user's innermost one has called.
constexpr FrameRule kPythonWaits[] = {
    {kC10dFile, "all_", kInCall},
    {kC10dFile, "barrier", kInCall},
    {kC10dFile, "broadcast", kInCall},
    {kC10dFile, "destroy_process_group", kInCall},
    {kC10dFile, "batch_isend_irecv", kInCall},
    {kC10dFile, "gather", kInCall},
    {kC10dFile, "init_process_group", kInCall},
    {kC10dFile, "monitored_barrier", kInCall},
    {kC10dFile, "new_group", kInCall},
    {kC10dFile, "recv", kInCall},
    {kC10dFile, "reduce", kInCall},
    {kC10dFile, "scatter", kInCall},
    {kC10dFile, "send", kInCall},
    {kC10dFile, "split_group", kInCall},
    {"torch/distributed/_functional_collectives.py", "wait_tensor", kInCall},
    {"torch/distributed/utils.py", "_verify_param_shape", kInCall, "DDP's set-up"},
    {"torch/distributed/utils.py", "_sync_params_and_buffers", kInCall, "DDP's set-up"},
    {"torch/nn/parallel/distributed.py", "_distributed_broadcast", kInCall, "DDP's broadcast"},
    {"jax/experimental/multihost_utils.py", "", kInCall},
    {"jax/_src/distributed.py", "initialize", kInCall, "jax.distributed.initialize"},
    {"jax/_src/distributed.py", "shutdown", kInCall, "jax.distributed.shutdown"},
    {"ray/util/collective/collective.py", "", kInCall},
    {"torch/autograd/__init__.py", "backward", kBehind},
    {"torch/cuda/", "synchronize", kBehind},
    {"jax/_src/api.py", "block_until_ready", kBehind},
    {"jax/_src/array.py", "_value", kBehind, "a copy from the device"},
    {"jax/_src/interpreters/pxla.py", "__call__", kBehind, "a compiled function"},
    {"ray/_private/worker.py", "get_objects", kBehind, "ray.get"},
    {"torch/utils/data/", "", kApart},
    {"/queue.py", "get", kApart},
    {"/multiprocessing/queues.py", "get", kApart},
    {"/subprocess.py", "", kApart},
    {"/filelock/", "", kApart},
    {"/pdb.py", "", kApart},
};

// For the native frames inside the innermost Python one, by library and function.
constexpr FrameRule kNativeWaits[] = {
    {"libtorch", "c10d::Reducer", kBehind, "backward"},
    {"libtorch", "c10d::", kInCall, "a call of torch.distributed"},
    {"", "gloo::", kInCall, "a call of Gloo"},
    {"libnccl", "", kInCall, "a call of NCCL"},
    {"librccl", "", kInCall, "a call of RCCL"},
    {"libmpi", "", kInCall, "a call of MPI"},
    {"libtorch", "torch::autograd::Engine::execute", kBehind, "backward"},
    {"libtorch", "c10::ivalue::Future::wait", kBehind, "a future"},
    {"libcuda", "", kBehind, "a wait for the GPU"},
    {"libamdhip", "", kBehind, "a wait for the GPU"},
    {"xla_extension", "", kBehind, "a compiled function"},
    {"libjax_common", "", kBehind, "a compiled function"},
};

// CUDA and MPI wait by spinning, and a thread that runs shows no native frames. Then its line may.
constexpr FrameRule kSourceWaits[] = {
    {".barrier(", "", kInCall, "barrier"},
    {".allreduce(", "", kInCall, "allreduce"},
    {".allgather", "", kInCall, "allgather"},
    {".alltoall", "", kInCall, "alltoall"},
    {".bcast(", "", kInCall, "bcast"},
    {"comm.gather", "", kInCall, "gather"},
    {"comm.scatter", "", kInCall, "scatter"},
    {"comm.reduce", "", kInCall, "reduce"},
    {"comm.recv(", "", kInCall, "recv"},
    {"comm.send", "", kInCall, "send"},
    {".wait()", "", kBehind, "wait()"},
    {".waitall(", "", kBehind, "waitall()"},
    {".item()", "", kBehind, "item()"},
    {".tolist()", "", kBehind, "tolist()"},
    {".cpu()", "", kBehind, "cpu()"},
    {"synchronize(", "", kBehind, "synchronize"},
    {"block_until_ready(", "", kBehind, "block_until_ready"},
};

constexpr std::string_view kAwaitsThread[] = {"/threading.py", "/concurrent/futures/_base.py"};

bool IsPython(const Frame& frame) { return frame.module.empty(); }

template <size_t kCount>
std::optional<Stance> Match(const FrameRule (&rules)[kCount], std::string_view file,
                            const std::string& function) {
  for (const FrameRule& rule : rules) {
    if (file.find(rule.in_file) != file.npos && function.starts_with(rule.function_start))
      return {{rule.type, rule.call.empty() ? function : std::string(rule.call)}};
  }
  return std::nullopt;
}

// The outermost of the surest kind has the name that the user knows.
void Prefer(std::optional<Stance>& best, std::optional<Stance> outer) {
  if (outer && (!best || outer->type <= best->type)) best = std::move(outer);
}

std::optional<Stance> ByPythonFrames(const Site& site) {
  std::optional<Stance> best;
  for (const auto& frame : site.frames) {
    if (!IsPython(*frame) || frame->origin == Frame::Origin::kUser) break;
    Prefer(best, Match(kPythonWaits, frame->file, frame->function));
  }
  return best;
}

std::optional<Stance> ByNativeFrames(const Site& site) {
  std::optional<Stance> best;
  for (const auto& frame : site.frames) {
    if (IsPython(*frame)) continue;
    if (IsInterpreter(*frame)) break;
    Prefer(best, Match(kNativeWaits, BaseName(frame->module), frame->function));
  }
  return best;
}

// PyTorch has waits that no exported function names.
bool IsBlockedOutsideTorch(const Site& site) {
  for (const auto& frame : site.frames) {
    if (IsPython(*frame)) continue;
    if (IsInterpreter(*frame) || frame->function == "main") return true;
    if (BaseName(frame->module).starts_with("libtorch")) return false;
  }
  return false;
}

std::optional<Stance> BySource(const Frame& frame) {
  std::string line = frame.source;
  for (char& letter : line) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return Match(kSourceWaits, line, "");
}

// A thread's claim to be the one that does the rank's work, weakest first.
enum class Claim {
  kNone,
  kAny,
  kMain,
  kRunsUserCode,
  kMainAwaitsThread,
  kIsInCall,
  kMainRunsUserCode
};

Claim ClaimOf(const ThreadStack& thread) {
  const Site& site = *thread.stack.site;
  if (site.cited() == nullptr) return Claim::kNone;
  if (site.cited()->origin != Frame::Origin::kUser) return thread.main ? Claim::kMain : Claim::kAny;
  if (!thread.main)
    return StanceOf(thread).type == kInCall ? Claim::kIsInCall : Claim::kRunsUserCode;
  const auto is_in = [&](std::string_view file) { return site.frames[0]->file.ends_with(file); };
  return std::ranges::any_of(kAwaitsThread, is_in) && !ByPythonFrames(site)
             ? Claim::kMainAwaitsThread
             : Claim::kMainRunsUserCode;
}

}  // namespace

Stance StanceOf(const ThreadStack& thread) {
  const Site& site = *thread.stack.site;
  if (site.frames.empty()) return {};
  const bool is_running = thread.activity == "running";
  const std::optional<Stance> in_python = ByPythonFrames(site);
  const std::optional<Stance> in_native = ByNativeFrames(site);
  if (in_python && in_python->waits()) {
    // On a CPU, backward() does its own computing.
    return is_running && in_python->call == "backward" ? Stance{} : *in_python;
  }
  if (in_native) return *in_native;
  if (in_python) return {kApart};
  if (!is_running && IsBlockedOutsideTorch(site)) return {kApart};
  return BySource(*site.frames.front()).value_or(Stance{});
}

bool IsBackward(const Frame& frame) {
  return frame.function == "backward" && frame.file.ends_with("torch/autograd/__init__.py");
}

bool IsBlockingMessage(const Site& site) {
  return std::ranges::any_of(site.frames, [](const Interned<Frame>& frame) {
    return (frame->function == "send" || frame->function == "recv") &&
           frame->file.ends_with(kC10dFile);
  });
}

bool IsWorkerInUserCode(const Site& site) {
  for (const auto& frame : site.frames) {
    if (!IsPython(*frame) || frame->file.ends_with("/multiprocessing/process.py")) break;
    if (frame->origin == Frame::Origin::kUser) return true;
  }
  return false;
}

const ThreadStack* LeadingThread(const std::vector<ThreadStack>& threads) {
  const auto best = std::ranges::max_element(threads, {}, ClaimOf);
  return best == threads.end() || ClaimOf(*best) == Claim::kNone ? nullptr : &*best;
}

}  // namespace lockstep
