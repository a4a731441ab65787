// Stream capture: what is replayed, and which calls are refused.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

static CUstream stream, side;
static CUevent outside, inside;
static int runs;

static void count_run(void* unused) {
  (void)unused;
  ++runs;
}

static void begin(CUstreamCaptureMode mode) { CHECK(cuStreamBeginCapture(stream, mode)); }

static CUresult end(void) {
  CUgraph graph;
  const CUresult result = cuStreamEndCapture(stream, &graph);
  EXPECT(graph != NULL, result == CUDA_SUCCESS);
  if (graph) CHECK(cuGraphDestroy(graph));
  return result;
}

static CUstreamCaptureStatus status_of(CUstream which) {
  CUstreamCaptureStatus status;
  CHECK(cuStreamIsCapturing(which, &status));
  return status;
}

static cuuint64_t id_of(CUstream which) {
  CUresult (*get_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*) =
      dlsym(RTLD_DEFAULT, "cuStreamGetCaptureInfo");
  CUstreamCaptureStatus status;
  cuuint64_t id = 0;
  CHECK(get_info(which, &status, &id));
  return id;
}

static void fork_work_to_side(void) {
  CHECK(cuEventRecord(inside, stream));
  CHECK(cuStreamWaitEvent(side, inside, 0));
  CHECK(cuLaunchHostFunc(side, count_run, NULL));
}

static void work_runs_on_each_launch_only(void) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cuLaunchHostFunc(stream, count_run, NULL));
  fork_work_to_side();
  EXPECT(status_of(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT(id_of(side) && id_of(side) == id_of(stream), 1);
  CHECK(cuEventRecord(inside, side));
  CHECK(cuStreamWaitEvent(stream, inside, 0));
  CHECK(cudaStreamEndCapture(stream, &graph));
  EXPECT(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cuCtxSynchronize());
  EXPECT(runs, 0);
  for (int i = 0; i < 3; ++i) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cuStreamSynchronize(stream));
  EXPECT(runs, 6);
}

static void forks_must_join(void) {
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  fork_work_to_side();
  EXPECT(end(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

static void expect_refused_even_if_relaxed(CUresult (*call)(void), CUresult error) {
  begin(CU_STREAM_CAPTURE_MODE_RELAXED);
  CHECK(cuEventRecord(inside, stream));
  EXPECT(call(), error);
  EXPECT(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  EXPECT(cuLaunchHostFunc(stream, count_run, NULL), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static CUresult query_inside(void) { return cuEventQuery(inside); }
static CUresult synchronize_inside(void) { return cuEventSynchronize(inside); }
static CUresult query_stream(void) { return cuStreamQuery(stream); }
static CUresult synchronize_stream(void) { return cuStreamSynchronize(stream); }
static CUresult await_outside(void) { return cuStreamWaitEvent(stream, outside, 0); }
static CUresult use_legacy_stream(void) { return cuEventRecord(outside, NULL); }

static void conflicting_calls_invalidate(void) {
  expect_refused_even_if_relaxed(query_inside, CUDA_ERROR_CAPTURED_EVENT);
  expect_refused_even_if_relaxed(synchronize_inside, CUDA_ERROR_CAPTURED_EVENT);
  expect_refused_even_if_relaxed(query_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  expect_refused_even_if_relaxed(synchronize_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  expect_refused_even_if_relaxed(cuCtxSynchronize, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  expect_refused_even_if_relaxed(await_outside, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  expect_refused_even_if_relaxed(use_legacy_stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

static void legacy_stream_rules(void) {
  CUstreamCaptureStatus status;
  CUgraph graph;
  EXPECT(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL),
         CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT(cuStreamIsCapturing(NULL, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(end());
  CHECK(cuStreamBeginCapture(side, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(use_legacy_stream());  // It is not ordered with a non-blocking stream.
  CHECK(cuStreamEndCapture(side, &graph));
  CHECK(cuGraphDestroy(graph));
}

struct Query {
  CUstreamCaptureMode mode;
  CUresult result;
};

static void* query_in_mode(void* argument) {
  struct Query* query = argument;
  CHECK(cuThreadExchangeStreamCaptureMode(&query->mode));
  query->result = cuEventQuery(outside);
  CHECK(cuThreadExchangeStreamCaptureMode(&query->mode));
  return NULL;
}

static void expect_query(int capture_mode, int thread_mode, int other_thread, int refused) {
  struct Query query = {thread_mode, CUDA_SUCCESS};
  begin(capture_mode);
  if (other_thread) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, query_in_mode, &query));
    CHECK(pthread_join(thread, NULL));
  } else {
    query_in_mode(&query);
  }
  EXPECT(query.result, refused ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS);
  EXPECT(end(), refused ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
}

static void modes_decide_who_may_query(void) {
  // By the mode of the capture, then of the thread: global, thread-local, relaxed.
  static const int kRefusedOnOwnThread[3][3] = {{1, 1, 0}, {1, 1, 0}, {0, 0, 0}};
  static const int kRefusedOnOtherThread[3][3] = {{1, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  CHECK(cuEventSynchronize(outside));
  for (int capture = 0; capture < 3; ++capture) {
    for (int thread = 0; thread < 3; ++thread) {
      expect_query(capture, thread, 0, kRefusedOnOwnThread[capture][thread]);
      expect_query(capture, thread, 1, kRefusedOnOtherThread[capture][thread]);
    }
  }
}

int main(void) {
  CHECK(cudaSetDevice(0));
  CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  CHECK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
  CHECK(cuEventCreate(&outside, CU_EVENT_DISABLE_TIMING));
  CHECK(cuEventCreate(&inside, CU_EVENT_DISABLE_TIMING));
  CHECK(cuEventRecord(outside, stream));
  RUN(work_runs_on_each_launch_only);
  RUN(forks_must_join);
  RUN(conflicting_calls_invalidate);
  RUN(legacy_stream_rules);
  RUN(modes_decide_who_may_query);
  puts("all passed");
}
