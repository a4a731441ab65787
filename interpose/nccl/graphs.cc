#include "interpose/nccl/graphs.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "interpose/nccl/launch.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/original_by_caller.h"

namespace lockstep {
namespace {

// With a static CUDA runtime the end of a capture is never seen.
constexpr size_t kMaxOpenCaptures = 64;

using Contents = std::vector<CapturedCalls>;

struct Graphs {
  std::mutex mutex;
  std::map<uint64_t, Contents> captures;
  HandleTable<const Contents> graphs;
  HandleTable<const Contents> executables;
};

// Most programs capture no collective, and their graphs cost nothing.
constinit std::atomic<bool> any_captured = false;

Session* FollowingSession() { return any_captured ? CurrentSession() : nullptr; }

void Rebind(HandleTable<const Contents>& table, const void* handle,
            std::shared_ptr<const Contents> contents) {
  if (contents) {
    table.Bind(handle, std::move(contents));
  } else {
    table.Unbind(handle);
  }
}

template <typename Forward>
cudaError_t EndCapture(cudaStream_t stream, cudaGraph_t* graph, const Forward& forward) {
  Session* session = FollowingSession();
  if (session == nullptr) return forward();
  const uint64_t capture = CaptureId(*session, stream);
  const cudaError_t result = forward();
  auto& all = ProcessLocal<Graphs>(*session);
  const std::lock_guard lock(all.mutex);
  auto ended = all.captures.extract(capture);
  if (result == cudaSuccess && graph != nullptr) {
    Rebind(all.graphs, *graph,
           ended ? std::make_shared<Contents>(std::move(ended.mapped())) : nullptr);
  }
  return result;
}

cudaError_t Adopt(const cudaGraphExec_t* executable, cudaGraph_t graph, cudaError_t result) {
  if (Session* session = FollowingSession(); session != nullptr && result == cudaSuccess) {
    auto& all = ProcessLocal<Graphs>(*session);
    Rebind(all.executables, *executable, all.graphs.Find(graph));
  }
  return result;
}

template <typename Forward>
cudaError_t Replay(cudaGraphExec_t executable, cudaStream_t stream, const Forward& forward) {
  Session* session = FollowingSession();
  const auto contents =
      session != nullptr ? ProcessLocal<Graphs>(*session).executables.Find(executable) : nullptr;
  if (!contents) return forward();
  cudaError_t result = cudaSuccess;
  LaunchGraph(*session, *contents, stream,
              [&result, &forward] { return (result = forward()) == cudaSuccess; });
  return result;
}

void Forget(HandleTable<const Contents> Graphs::*table, const void* handle) {
  if (Session* session = FollowingSession()) (ProcessLocal<Graphs>(*session).*table).Unbind(handle);
}

cudaStream_t PerThread(cudaStream_t stream) {
  return stream == nullptr ? cudaStreamPerThread : stream;
}

}  // namespace

void NoteCapturedCollective(Session& session, uint64_t capture,
                            const std::shared_ptr<Communicator>& communicator, ncclComm_t handle) {
  any_captured = true;
  auto& all = ProcessLocal<Graphs>(session);
  const std::lock_guard lock(all.mutex);
  Contents& contents = all.captures[capture];
  const auto known = std::ranges::find(contents, communicator, &CapturedCalls::communicator);
  if (known != contents.end()) {
    ++known->collectives;
  } else {
    contents.push_back({communicator, handle, 1});
  }
  if (all.captures.size() > kMaxOpenCaptures) all.captures.erase(all.captures.begin());
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOCKSTEP_RUNTIME_HOOK(name, parameters, arguments, body)                                \
  LOCKSTEP_EXPORT cudaError_t name parameters {                                                 \
    static constinit OriginalByCaller function(#name);                                          \
    void* original = function.For(__builtin_return_address(0));                                 \
    if (original == nullptr) return cudaErrorSharedObjectSymbolNotFound;                        \
    const auto forward = [&] { return reinterpret_cast<decltype(&name)>(original) arguments; }; \
    return body;                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

LOCKSTEP_RUNTIME_HOOK(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph),
                      (stream, graph), EndCapture(stream, graph, forward))
LOCKSTEP_RUNTIME_HOOK(cudaStreamEndCapture_ptsz, (cudaStream_t stream, cudaGraph_t* graph),
                      (stream, graph), EndCapture(PerThread(stream), graph, forward))
LOCKSTEP_RUNTIME_HOOK(cudaGraphInstantiateWithFlags,
                      (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),
                      (made, graph, flags), Adopt(made, graph, forward()))
LOCKSTEP_RUNTIME_HOOK(cudaGraphInstantiateWithParams,
                      (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams* how),
                      (made, graph, how), Adopt(made, graph, forward()))
LOCKSTEP_RUNTIME_HOOK(cudaGraphInstantiateWithParams_ptsz,
                      (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams* how),
                      (made, graph, how), Adopt(made, graph, forward()))
LOCKSTEP_RUNTIME_HOOK(cudaGraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream),
                      (executable, stream), Replay(executable, stream, forward))
LOCKSTEP_RUNTIME_HOOK(cudaGraphLaunch_ptsz, (cudaGraphExec_t executable, cudaStream_t stream),
                      (executable, stream), Replay(executable, PerThread(stream), forward))
LOCKSTEP_RUNTIME_HOOK(cudaGraphDestroy, (cudaGraph_t graph), (graph),
                      (Forget(&Graphs::graphs, graph), forward()))
LOCKSTEP_RUNTIME_HOOK(cudaGraphExecDestroy, (cudaGraphExec_t executable), (executable),
                      (Forget(&Graphs::executables, executable), forward()))

// CUDA 11 gives this name five parameters and later versions three, so five registers are passed
// on.
LOCKSTEP_EXPORT cudaError_t InstantiateAnyVersion(cudaGraphExec_t* made, cudaGraph_t graph,
                                                  uint64_t third, uint64_t fourth,
                                                  uint64_t fifth) asm("cudaGraphInstantiate");
cudaError_t InstantiateAnyVersion(cudaGraphExec_t* made, cudaGraph_t graph, uint64_t third,
                                  uint64_t fourth, uint64_t fifth) {
  static constinit OriginalByCaller function("cudaGraphInstantiate");
  auto* original =
      reinterpret_cast<decltype(&InstantiateAnyVersion)>(function.For(__builtin_return_address(0)));
  if (original == nullptr) return cudaErrorSharedObjectSymbolNotFound;
  return Adopt(made, graph, original(made, graph, third, fourth, fifth));
}

}  // namespace lockstep
