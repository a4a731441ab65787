#include "device/capture.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "device/context.h"

namespace gpuless {

struct Capture {
  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  std::unique_ptr<CUgraph_st> graph;  // Null once the capture has ended.
  bool invalidated = false;

  CUresult status() const {
    return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  }

  CUresult invalidate(CUresult reason) {
    invalidated = true;
    return reason;
  }
};

namespace {

std::mutex mutex;
std::atomic<bool> any_stream_capturing{false};

std::map<CUstream, CapturePoint>& capturing_streams() {
  static auto* table = new std::map<CUstream, CapturePoint>;
  return *table;
}

CapturePoint* find_point(CUstream stream) {
  const auto entry = capturing_streams().find(stream);
  return entry == capturing_streams().end() ? nullptr : &entry->second;
}

bool is_legacy(CUstream stream) { return stream == stream->context->legacy_stream; }

bool depends_implicitly(CUstream stream, CUstream on) {
  return is_legacy(stream) && on->context == stream->context &&
         !(on->flags & CU_STREAM_NON_BLOCKING);
}

template <class Conflicts>
CUresult invalidate_if(CUresult reason, Conflicts conflicts) {
  CUresult result = CUDA_SUCCESS;
  for (const auto& [stream, point] : capturing_streams()) {
    if (conflicts(stream, *point.capture)) result = point.capture->invalidate(reason);
  }
  return result;
}

CUresult check_implicit_dependency(CUstream stream) {
  return invalidate_if(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](CUstream other, const Capture&) {
    return depends_implicitly(stream, other);
  });
}

// Calls action(point) if `stream` is in a capture that is still valid.
template <class Action>
std::optional<CUresult> extend_capture(CUstream stream, Action action) {
  if (CUresult error = check_implicit_dependency(stream)) return error;
  CapturePoint* point = find_point(stream);
  if (!point) return {};
  if (CUresult error = point->capture->status()) return error;
  return action(*point);
}

bool every_node_precedes(const CapturePoint& point) {
  const auto& nodes = point.capture->graph->nodes;
  std::set<const CUgraphNode_st*> reached(point.after.begin(), point.after.end());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!reached.contains(&*node)) return false;
    reached.insert(node->dependencies.begin(), node->dependencies.end());
  }
  return true;
}

std::unique_ptr<CUgraph_st> close_capture(Capture& capture) {
  auto graph = std::move(capture.graph);
  std::erase_if(capturing_streams(),
                [](const auto& entry) { return !entry.second.capture->graph; });
  any_stream_capturing = !capturing_streams().empty();
  return graph;
}

}  // namespace

bool any_capture() { return any_stream_capturing; }

CUstreamCaptureMode& thread_capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode) {
  static unsigned last_id = 0;
  if (is_legacy(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const std::lock_guard lock(mutex);
  if (find_point(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  auto graph = std::make_unique<CUgraph_st>();
  graph->id = ++last_id;
  capturing_streams()[stream].capture = std::make_shared<Capture>(
      Capture{stream, mode, std::this_thread::get_id(), std::move(graph)});
  any_stream_capturing = true;
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  const std::lock_guard lock(mutex);
  const CapturePoint* point = find_point(stream);
  if (!point) return CUDA_ERROR_ILLEGAL_STATE;
  const std::shared_ptr<Capture> capture = point->capture;
  if (capture->origin != stream) return capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id()) {
    return capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }
  CUresult result = capture->status();
  if (!result && !every_node_precedes(*point)) result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  auto captured = close_capture(*capture);
  if (!result) *graph = captured.release();
  return result;
}

CUresult describe_capture(CUstream stream, CaptureInfo& info) {
  info = {};
  if (!any_capture()) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex);
  for (const auto& [other, point] : capturing_streams()) {
    if (depends_implicitly(stream, other)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (other != stream) continue;
    const Capture& capture = *point.capture;
    info = {capture.invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                : CU_STREAM_CAPTURE_STATUS_ACTIVE,
            capture.graph->id, capture.graph.get(), point.after.data(), point.after.size()};
  }
  return CUDA_SUCCESS;
}

void leave_capture(CUstream stream) {
  const std::lock_guard lock(mutex);
  const auto entry = capturing_streams().extract(stream);
  if (entry && entry.mapped().capture->origin == stream) close_capture(*entry.mapped().capture);
}

std::optional<CUresult> capture_work(CUstream stream, Replay replay) {
  const std::lock_guard lock(mutex);
  return extend_capture(stream, [&](CapturePoint& point) {
    auto& nodes = point.capture->graph->nodes;
    nodes.push_back({std::move(replay), point.after});
    point.after = {&nodes.back()};
    return CUDA_SUCCESS;
  });
}

std::optional<CUresult> capture_record(CUstream stream, CapturePoint& event) {
  const std::lock_guard lock(mutex);
  return extend_capture(stream, [&](const CapturePoint& point) {
    event = point;
    return CUDA_SUCCESS;
  });
}

std::optional<CUresult> capture_wait(CUstream stream, const CapturePoint* event) {
  const std::lock_guard lock(mutex);
  Capture* const source = event ? event->capture.get() : nullptr;
  if (source && !source->graph) return CUDA_ERROR_CAPTURED_EVENT;
  if (source && !find_point(stream)) {
    if (is_legacy(stream)) return source->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    capturing_streams()[stream] = *event;
    return source->status();
  }
  return extend_capture(stream, [&](CapturePoint& point) {
    if (!event) return CUDA_SUCCESS;
    if (!source) return point.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (source != point.capture.get()) {
      return point.capture->invalidate(source->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE));
    }
    for (CUgraphNode node : event->after) {
      if (!std::count(point.after.begin(), point.after.end(), node)) point.after.push_back(node);
    }
    return CUDA_SUCCESS;
  });
}

CUresult check_unsafe_call() {
  if (!any_capture() || thread_capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED) {
    return CUDA_SUCCESS;
  }
  const std::lock_guard lock(mutex);
  return invalidate_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](CUstream, const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) {
      return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

CUresult check_not_capturing(CUstream stream) {
  if (!any_capture()) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex);
  if (CUresult error = check_implicit_dependency(stream)) return error;
  return invalidate_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       [&](CUstream other, const Capture&) { return other == stream; });
}

CUresult check_not_capturing(CUcontext context) {
  const std::lock_guard lock(mutex);
  return invalidate_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       [&](CUstream stream, const Capture&) { return stream->context == context; });
}

CUresult check_not_captured(const CapturePoint& event) {
  if (!event.capture) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex);
  return event.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT);
}

}  // namespace gpuless
