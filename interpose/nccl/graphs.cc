#include "interpose/nccl/graphs.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "interpose/nccl/arguments.h"
#include "interpose/nccl/launch.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/runtime/key.h"
#include "interpose/runtime/local.h"
#include "interpose/sites/calling_thread.h"

namespace lockstep {
namespace {

// The end of a capture may go unseen.
constexpr size_t kMaxOpenCaptures = 64;

using Contents = std::vector<CapturedCalls>;

struct Graphs {
  std::mutex mutex;
  std::map<uint64_t, Contents> captures;
  HandleTable<const Contents> graphs;
  HandleTable<const Contents> executables;
};

// Most programs capture no NCCL call, and their graphs cost nothing.
constinit std::atomic<bool> any_captured = false;

// Only what all members must agree on counts. That leaves out the type of what is only moved, and
// the size of an all_to_all, which may be ragged on some members.
void AddCollective(const PendingCall& captured, CapturedCalls& calls) {
  const CallFacts& facts = captured.call.facts();
  auto& [fingerprint, total_bytes, ordinal] = calls.summary;
  uint64_t bytes = 0;
  uint64_t arguments = 0;
  if (facts.operation == Operation::kGraphLaunch) {
    arguments = captured.details[0];
    bytes = captured.details[1];
  } else if (facts.operation != Operation::kAllToAll) {
    const Dtype reduced = facts.reduction != Reduction::kNone ? facts.dtype : Dtype::kNone;
    arguments = ExtendKey(ExtendKey(facts.root, static_cast<uint64_t>(facts.reduction)),
                          static_cast<uint64_t>(reduced));
    bytes = facts.count * ElementBytes(facts.dtype);
  }
  for (const uint64_t word : {static_cast<uint64_t>(facts.operation), arguments, bytes}) {
    fingerprint = ExtendKey(fingerprint, word);
  }
  total_bytes += bytes;
  ++calls.collectives;
}

void Rebind(HandleTable<const Contents>& table, const void* handle,
            std::shared_ptr<const Contents> contents) {
  if (contents) {
    table.Bind(handle, std::move(contents));
  } else {
    table.Unbind(handle);
  }
}

int EndCapture(Session& session, Graphs& all, const CudaCall& call) {
  const uint64_t capture = CaptureId(session, call.Stream(0));
  const int result = call.Forward();
  const std::lock_guard lock(all.mutex);
  auto ended = all.captures.extract(capture);
  if (const auto* graph = call.Argument<CUgraph*>(1); result == CUDA_SUCCESS && graph != nullptr) {
    Rebind(all.graphs, *graph,
           ended ? std::make_shared<Contents>(std::move(ended.mapped())) : nullptr);
  }
  return result;
}

// What the first argument is, or points to, gets the contents of the graph that is the second.
int CopyContents(Graphs& all, const CudaCall& call, HandleTable<const Contents>& table) {
  const int result = call.Forward();
  if (result != CUDA_SUCCESS) return result;
  const void* copy = call.action == CudaAction::kUpdateExecutable ? call.Argument<void*>(0)
                                                                  : *call.Argument<void**>(0);
  Rebind(table, copy, all.graphs.Find(call.Argument<void*>(1)));
  return result;
}

int Replay(Session& session, Graphs& all, const CudaCall& call) {
  const auto contents = all.executables.Find(call.Argument<void*>(0));
  if (!contents) return call.Forward();
  int result = CUDA_SUCCESS;
  LaunchGraph(session, *contents, call.Stream(1),
              [&result, &call] { return (result = call.Forward()) == CUDA_SUCCESS; });
  return result;
}

CapturedCalls* CallsOn(const Communicator& communicator, Contents& contents) {
  for (CapturedCalls& calls : contents) {
    if (calls.communicator.get() == &communicator) return &calls;
  }
  return nullptr;
}

}  // namespace

void NoteCapturedCall(Session& session, const PendingCall& captured) {
  any_captured = true;
  auto& all = ProcessLocal<Graphs>(session);
  const std::lock_guard lock(all.mutex);
  Contents& contents = all.captures[captured.capture];
  CapturedCalls* calls = CallsOn(*captured.communicator, contents);
  if (calls == nullptr) {
    contents.push_back({.communicator = captured.communicator,
                        .handle = captured.handle,
                        .summary = {0, 0, captured.communicator->CountGraph()},
                        .stack = CurrentStack()});
    calls = &contents.back();
  }
  if (captured.is_message()) calls->messages.push_back(captured.call.facts());
  if (captured.call.facts().channel == ChannelType::kCollective) AddCollective(captured, *calls);
  if (all.captures.size() > kMaxOpenCaptures) all.captures.erase(all.captures.begin());
}

[[gnu::hot]] std::optional<int> ObserveGraphCall(Session& session, const CudaCall& call) {
  if (!any_captured) return std::nullopt;
  auto& all = ProcessLocal<Graphs>(session);
  switch (call.action) {
    case CudaAction::kEndCapture:
      return EndCapture(session, all, call);
    case CudaAction::kCloneGraph:
      return CopyContents(all, call, all.graphs);
    case CudaAction::kInstantiateGraph:
    case CudaAction::kUpdateExecutable:
      return CopyContents(all, call, all.executables);
    case CudaAction::kLaunchGraph:
      return Replay(session, all, call);
    case CudaAction::kDestroyGraph:
      all.graphs.Unbind(call.Argument<void*>(0));
      return call.Forward();
    case CudaAction::kDestroyExecutable:
      all.executables.Unbind(call.Argument<void*>(0));
      return call.Forward();
    default:
      return std::nullopt;
  }
}

void DescribeLiveGraphs(Session& session, const Communicator& communicator, note::Close& close) {
  std::map<uint64_t, CallStack> by_ordinal;
  const auto visit = [&](const std::shared_ptr<const Contents>& contents) {
    for (const CapturedCalls& calls : *contents) {
      if (calls.communicator.get() != &communicator) continue;
      const auto& [fingerprint, bytes, ordinal] = calls.summary;
      by_ordinal.try_emplace(ordinal, calls.stack);
    }
  };
  auto& all = ProcessLocal<Graphs>(session);
  all.graphs.ForEach(visit);
  all.executables.ForEach(visit);
  close.live_graphs = by_ordinal.size();
  if (!by_ordinal.empty()) close.graph_stack = std::move(by_ordinal.begin()->second);
}

}  // namespace lockstep
