// NCCL jobs whose verdicts depend on streams. Ranks agree for three steps, and most go wrong in the
// fourth. The comments at the ends of lines are how the tests find those lines.
#include <cuda.h>
#include <sys/resource.h>

#include "../../shim/programs/job.h"

// A macro, so that each call has its own line.
#define SUM(comm, stream, count) \
  CHECK(ncclAllReduce(r.in, r.out, count, ncclInt32, ncclSum, comm, stream))

enum { kSteps = 5, kFaultyStep = 3, kLateUs = 300000 };

static Rank r;

typedef struct {
  ncclComm_t comm;
  cudaStream_t stream;
} Group;

static int is_faulty(int rank, int step) { return r.rank == rank && step == kFaultyStep; }

static Group new_group(int is_member) {
  Group group = {0};
  CHECK(ncclCommSplit(r.comm, is_member ? 0 : NCCL_SPLIT_NOCOLOR, r.rank, &group.comm, NULL));
  CHECK(cudaStreamCreateWithFlags(&group.stream, cudaStreamNonBlocking));
  return group;
}

static void tie(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, earlier));
  CHECK(cudaStreamWaitEvent(later, event, 0));
  CHECK(cudaEventDestroy(event));
}

static void await(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress)
    usleep(1000);
  CHECK(state);
}

// Rank 1 starts with the last of the groups.
static void use_groups(int count, int tied) {
  r = join_ranks(2);
  Group groups[3];
  for (int i = 0; i < count; ++i) groups[i] = new_group(1);
  for (int step = 0; step < kSteps; ++step) {
    for (int i = 0; i < count; ++i) {
      const Group group = groups[is_faulty(1, step) ? (i + count - 1) % count : i];
      if (tied) tie(r.stream, group.stream);
      SUM(group.comm, group.stream, 4);  // on each group
      if (tied) tie(group.stream, r.stream);
    }
    CHECK(cudaDeviceSynchronize());
  }
}

static void two_groups_tied(void) { use_groups(2, 1); }
static void three_groups_tied(void) { use_groups(3, 1); }
static void two_groups_untied(void) { use_groups(2, 0); }

static void queued_behind(void) {
  r = join_ranks(3);
  const Group data = new_group(r.rank != 2);
  const Group tensor = new_group(r.rank != 1);
  for (int step = 0; step < kSteps; ++step) {
    if (is_faulty(1, step)) pause();
    if (r.rank != 2) SUM(data.comm, data.stream, 4);  // first cause
    tie(data.stream, tensor.stream);
    if (r.rank != 1) SUM(tensor.comm, tensor.stream, 8);
    CHECK(cudaStreamSynchronize(tensor.stream));
  }
}

// The stand-in's switches supply the fault. Each rank's watchdog then aborts it.
static void steps(void) {
  r = join_ranks(3);
  for (int step = 0; step < kSteps; ++step) SUM(r.comm, r.stream, 4);  // each step
  for (int waited_ms = 0; arguments[0] != NULL && waited_ms < 600; ++waited_ms) {
    if (cudaStreamQuery(r.stream) != cudaErrorNotReady) break;
    usleep(1000);
  }
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
  if (arguments[0] != NULL) abort();
  leave(&r);
}

static void closes_in_opposite_orders(void) {
  r = join_ranks(2);
  const ncclComm_t comms[] = {r.comm, new_group(1).comm};
  for (int i = 0; i < 2; ++i) SUM(comms[i], r.stream, 4);
  CHECK(cudaStreamSynchronize(r.stream));
  ncclResult_t (*const end)(ncclComm_t) = arguments[0] ? ncclCommFinalize : ncclCommDestroy;
  for (int i = 0; i < 2; ++i) CHECK(end(comms[(i + r.rank) % 2]));  // closes
}

static void begin_capture(void) {
  CHECK(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeGlobal));
}

static cudaGraphExec_t end_capture(void) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamEndCapture(r.stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  return executable;
}

static cudaGraphExec_t capture_sum(size_t count) {
  begin_capture();
  SUM(r.comm, r.stream, count);
  return end_capture();
}

static void graph_outlives_communicator(void) {
  r = join_ranks(2);
  CHECK(cudaGraphLaunch(capture_sum(4), r.stream));
  CHECK(cudaStreamSynchronize(r.stream));
  CHECK((arguments[0] ? ncclCommAbort : ncclCommDestroy)(r.comm));  // with a graph alive
}

static void both_send_first(void) {
  r = join_ranks(2);
  CHECK(ncclSend(r.in, 1, ncclInt32, 1 - r.rank, r.comm, r.stream));  // first send
  CHECK(ncclRecv(r.out, 1, ncclInt32, 1 - r.rank, r.comm, r.stream));
  leave(&r);
}

static void different_graphs(void) {
  r = join_ranks(3);
  const cudaGraphExec_t graphs[] = {capture_sum(8), capture_sum(16)};
  for (int step = 0; step < kSteps; ++step) {
    CHECK(cuGraphLaunch(graphs[is_faulty(2, step)], r.stream));  // replay
    CHECK(cudaStreamSynchronize(r.stream));
  }
}

static void replayed_message_never_sent(void) {
  r = join_ranks(2);
  begin_capture();
  if (r.rank == 0) CHECK(ncclRecv(r.out, 4, ncclInt32, 1, r.comm, r.stream));
  if (r.rank == 1) CHECK(ncclSend(r.in, 4, ncclInt32, 0, r.comm, r.stream));
  const cudaGraphExec_t graph = end_capture();
  for (int step = 0; step < kSteps; ++step) {
    if (is_faulty(1, step)) pause();
    CHECK(cudaGraphLaunch(graph, r.stream));  // message in a graph
    CHECK(cudaStreamSynchronize(r.stream));
  }
}

static void ragged_all_to_all(void) {
  r = join_ranks(3);
  for (int step = 0; step < kSteps; ++step) {
    CHECK(ncclGroupStart());
    for (int peer = 0; peer < r.size; ++peer) {
      const size_t sent = peer + 1 + (is_faulty(1, step) ? 5 : 0);
      CHECK(ncclSend(r.in, sent, ncclInt32, peer, r.comm, r.stream));  // ragged
      CHECK(ncclRecv(r.out + 16 * peer, r.rank + 1, ncclInt32, peer, r.comm, r.stream));
    }
    CHECK(ncclGroupEnd());
    CHECK(cudaStreamSynchronize(r.stream));
  }
}

// Rank 0 uses NCCL's own call, rank 1 writes it out, and rank 2 leaves itself out of it.
static void all_to_all_three_ways(void) {
  r = join_ranks(3);
  for (int step = 0; step < kSteps; ++step) {
    CHECK(ncclGroupStart());
    if (r.rank == 0) CHECK(ncclAlltoAll(r.in, r.out, 2, ncclInt32, r.comm, r.stream));
    for (int peer = 0; r.rank != 0 && peer < r.size; ++peer) {
      if (r.rank == 2 && peer == 2) continue;
      CHECK(ncclSend(r.in, 2, ncclInt32, peer, r.comm, r.stream));
      CHECK(ncclRecv(r.out + 2 * peer, 2, ncclInt32, peer, r.comm, r.stream));
    }
    CHECK(ncclGroupEnd());
    SUM(r.comm, r.stream, 4);
  }
  leave(&r);
}

static void init_without_blocking(int size) {
  r = fork_ranks(size);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclCommInitRankConfig(&r.comm, size, r.id, r.rank, &config);
}

// With an argument, rank 1 never makes the split.
static void nonblocking_split(void) {
  init_without_blocking(3);
  await(r.comm);
  if (r.rank == 1) arguments[0] ? pause() : usleep(kLateUs);
  ncclComm_t child;
  CHECK(ncclCommSplit(r.comm, 0, r.rank, &child, NULL));  // split
  await(r.comm);
}

// For longer than --stall-after, though all have joined.
static void init_polled_late(void) {
  init_without_blocking(2);
  sleep(2);
  await(r.comm);
}

// Rank 2 is added, and gets to the call first. With an argument, old rank 1 never does.
static void grow(void) {
  int id_pipe[2];
  CHECK(pipe(id_pipe));
  r = fork_ranks(3);
  ncclUniqueId id;
  ncclComm_t grown;
  if (r.rank < 2) CHECK(ncclCommInitRank(&r.comm, 2, r.id, r.rank));
  if (r.rank == 0) CHECK(ncclCommGetUniqueId(r.comm, &id));
  if (r.rank == 0) EXPECT(write(id_pipe[1], &id, sizeof id), sizeof id);
  if (r.rank == 2) EXPECT(read(id_pipe[0], &id, sizeof id), sizeof id);
  if (r.rank < 2) r.rank == 1 && arguments[0] ? pause() : usleep(kLateUs);
  const int is_new = r.rank == 2;
  CHECK(ncclCommGrow(r.comm, 3, is_new ? &id : NULL, is_new ? 2 : -1, &grown, NULL));  // grow
  SUM(grown, r.stream, 4);
  CHECK(cudaStreamSynchronize(r.stream));
}

// The devices take turns at being first.
static void one_thread_on_default_streams(void) {
  Rank ranks[3] = {{.rank = 0}, {.rank = 1}, {.rank = 2}};
  ncclComm_t comms[3];
  CHECK(ncclCommInitAll(comms, 3, NULL));
  for (int i = 0; i < 3; ++i) use_device(&ranks[i]);
  for (int step = 0; step < kSteps; ++step) {
    CHECK(ncclGroupStart());
    for (int i = 0; i < 3; ++i) {
      r = ranks[(step + i) % 3];
      SUM(comms[r.rank], NULL, 4);
    }
    CHECK(ncclGroupEnd());
  }
  for (int i = 0; i < 3; ++i) {
    CHECK(cudaSetDevice(i));
    CHECK(cudaDeviceSynchronize());
  }
  for (int i = 0; i < 3; ++i) CHECK(ncclCommDestroy(comms[i]));
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){SCENARIO(two_groups_tied),
                                               SCENARIO(three_groups_tied),
                                               SCENARIO(two_groups_untied),
                                               SCENARIO(queued_behind),
                                               SCENARIO(steps),
                                               SCENARIO(closes_in_opposite_orders),
                                               SCENARIO(graph_outlives_communicator),
                                               SCENARIO(both_send_first),
                                               SCENARIO(different_graphs),
                                               SCENARIO(replayed_message_never_sent),
                                               SCENARIO(ragged_all_to_all),
                                               SCENARIO(all_to_all_three_ways),
                                               SCENARIO(nonblocking_split),
                                               SCENARIO(init_polled_late),
                                               SCENARIO(grow),
                                               SCENARIO(one_thread_on_default_streams),
                                               {NULL, NULL}});
}
