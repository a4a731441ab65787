// Driver API: captured graphs, their launches, and the user objects that they keep alive.
#include "device/graph.h"

#include <thread>

#include "device/capture.h"
#include "device/context.h"
#include "faults.h"

using namespace gpuless;

struct CUgraphExec_st {
  std::vector<Replay> steps;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct CUuserObject_st {
  void* data;
  CUhostFn destroy;
  std::atomic<unsigned> references;
};

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (!graph || !count) return CUDA_ERROR_INVALID_VALUE;
  const size_t size = graph->nodes.size();
  for (size_t i = 0; nodes && i < *count; ++i) nodes[i] = i < size ? &graph->nodes[i] : nullptr;
  *count = nodes ? std::min(*count, size) : size;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  if (!graph) return CUDA_ERROR_INVALID_VALUE;
  delete graph;
  return gpuless_sticky_error(current_context());
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  if (!executable || !graph) return CUDA_ERROR_INVALID_VALUE;
  if (CUresult error = gpuless_sticky_error(current_context())) return error;
  *executable = new CUgraphExec_st{{}, graph->user_objects};
  for (const CUgraphNode_st& node : graph->nodes) (*executable)->steps.push_back(node.replay);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  if (!parameters) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out = result ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
  return result;
}

// CUDA 11's form, which cuda.h no longer declares and dlsym() still finds.
extern "C" CUresult gpuless_cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph,
                                                  CUgraphNode*, char*, size_t) {
  return cuGraphInstantiateWithFlags(executable, graph, 0);
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return executable ? check_usable(resolve(stream)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  if (!executable) return CUDA_ERROR_INVALID_VALUE;
  CUstream stream = resolve(handle);
  if (CUresult error = check_usable(stream)) return error;
  if (CUresult error = check_not_capturing(stream)) return error;
  for (const Replay& step : executable->steps) step(stream);
  // The graph may be destroyed while this launch is still queued.
  stream->submit([keep_alive = executable->user_objects] {});
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  if (!executable) return CUDA_ERROR_INVALID_VALUE;
  delete executable;
  return gpuless_sticky_error(current_context());
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned) {
  if (!object || !destroy || !references) return CUDA_ERROR_INVALID_VALUE;
  *object = new CUuserObject_st{data, destroy, references};
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  if (!object || !count) return CUDA_ERROR_INVALID_VALUE;
  object->references += count;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  if (!object || !count) return CUDA_ERROR_INVALID_VALUE;
  if ((object->references -= count) > 0) return CUDA_SUCCESS;
  // As in CUDA, on a thread of the driver's: the caller may hold a lock that `destroy` takes.
  std::thread(object->destroy, object->data).detach();
  delete object;
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  if (!graph || !object || !count) return CUDA_ERROR_INVALID_VALUE;
  if (!(flags & CU_GRAPH_USER_OBJECT_MOVE)) cuUserObjectRetain(object, count);
  static std::mutex mutex;  // Several threads may add to one capture.
  const std::lock_guard lock(mutex);
  graph->user_objects.emplace_back(object,
                                   [count](CUuserObject own) { cuUserObjectRelease(own, count); });
  return CUDA_SUCCESS;
}
