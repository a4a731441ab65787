// CUDA graphs that hold NCCL calls, and closing the communicators that they hold.
#include <cuda.h>
#include <pthread.h>

#include "job.h"

static Rank r;

static void begin_capture(void) {
  CHECK(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeGlobal));
}

// Through the driver, whose graphs are the runtime's.
static CUgraphExec end_capture(void) {
  CUgraph graph;
  CUgraphExec executable;
  CHECK(cuStreamEndCapture(r.stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return executable;
}

static CUgraphExec capture_sums(size_t first_count, size_t second_count) {
  begin_capture();
  CHECK(sum(&r, r.comm, first_count));  // Captured.
  CHECK(sum(&r, r.comm, second_count));
  return end_capture();
}

static void pass_message(void) {
  if (r.rank == 0) CHECK(ncclSend(r.in, 5, ncclInt32, 1, r.comm, r.stream));
  if (r.rank == 1) CHECK(ncclRecv(r.out, 5, ncclInt32, 0, r.comm, r.stream));
}

static void replays(void) {
  r = join_ranks(2);
  CUgraphExec graphs[5] = {capture_sums(1, 2), capture_sums(2, 1), capture_sums(1, 2)};
  begin_capture();
  CHECK(sum(&r, r.comm, 4));
  pass_message();
  graphs[3] = end_capture();
  begin_capture();
  pass_message();
  graphs[4] = end_capture();
  for (int i = 0; i < 5; ++i) CHECK(cuGraphLaunch(graphs[i], r.stream));
  CHECK(cudaStreamSynchronize(r.stream));
  for (int i = 0; i < 5; ++i) CHECK(cuGraphExecDestroy(graphs[i]));
  leave(&r);
}

static cudaGraph_t kept_graph;
static cudaGraphExec_t kept_executables[2];

static void* free_graphs_when_told(void* unused) {
  if (r.rank == 0) pause_at("destroying");
  CHECK(cudaGraphDestroy(kept_graph));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphExecDestroy(kept_executables[i]));
  return NULL;
}

// Of three graphs, one has gone, one lives on in an executable, and one has both.
static void alive_at_destroy(void) {
  r = join_ranks(2);
  begin_capture();
  CHECK(sum(&r, r.comm, 1));
  CHECK(cudaGraphExecDestroy(end_capture()));
  kept_executables[0] = capture_sums(1, 2);
  begin_capture();
  CHECK(sum(&r, r.comm, 3));
  CHECK(cudaStreamEndCapture(r.stream, &kept_graph));
  CHECK(cudaGraphInstantiate(&kept_executables[1], kept_graph, 0));
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, free_graphs_when_told, NULL));
  CHECK(ncclCommDestroy(r.comm));
  CHECK(pthread_join(thread, NULL));
}

static void finalize_and_destroy(void) {
  r = join_ranks(2);
  CHECK(ncclCommFinalize(r.comm));
  CHECK(ncclCommDestroy(r.comm));
}

static void destroy(void) {
  r = join_ranks(2);
  leave(&r);
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){SCENARIO(replays),
                                               SCENARIO(alive_at_destroy),
                                               SCENARIO(finalize_and_destroy),
                                               SCENARIO(destroy),
                                               {NULL, NULL}});
}
