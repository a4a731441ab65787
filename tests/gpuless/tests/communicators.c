// The life of a communicator, with one thread per rank. Needs GPULESS_BACKGROUND_US=100000, so that
// it can look at a nonblocking call before the background work begins.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { kRanks = 3, kSum = 1 + 2 + 3, kWhileUs = 200000 };

static pthread_barrier_t barrier;
static _Thread_local int rank;
static _Thread_local cudaStream_t stream;
static _Thread_local int* value;

static void meet(void) { pthread_barrier_wait(&barrier); }

static void settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) {
    CHECK(ncclCommGetAsyncError(comm, &state));
    usleep(1000);
  }
  CHECK(state);
}

static ncclComm_t connect_ranks(int blocking) {
  static ncclUniqueId ids[2];
  for (int i = 0; rank == 0 && i < 2; ++i) CHECK(ncclGetUniqueId(&ids[i]));
  meet();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  ncclComm_t comm;
  EXPECT(ncclCommInitRankScalable(&comm, kRanks, rank, 2, ids, &config),
         blocking ? ncclSuccess : ncclInProgress);
  settle(comm);
  return comm;
}

static ncclResult_t start_sum(ncclComm_t comm) {
  return ncclAllReduce(value, value, 1, ncclInt32, ncclSum, comm, stream);
}

static int result(void) {
  CHECK(cudaStreamSynchronize(stream));
  return *value;
}

// After this a sum no longer blocks the host.
static void connect_sum(ncclComm_t comm) {
  CHECK(start_sum(comm));
  EXPECT(result(), kSum);
  *value = rank + 1;
}

static void nonblocking_launch_comes_later(void) {
  ncclComm_t comm = connect_ranks(0);
  EXPECT(start_sum(comm), ncclInProgress);
  CHECK(cudaStreamQuery(stream));
  EXPECT(start_sum(comm), ncclInvalidArgument);
  settle(comm);
  EXPECT(result(), kSum);
  EXPECT(ncclCommFinalize(comm), ncclInProgress);
  settle(comm);
  CHECK(ncclCommDestroy(comm));
}

static void nonblocking_split_stores_child_later(void) {
  ncclComm_t parent = connect_ranks(0);
  ncclComm_t child = parent;
  CHECK(ncclCommSplit(parent, rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, -rank, &child, NULL));
  EXPECT(child, NULL);
  settle(parent);
  EXPECT(child == NULL, rank == 1);
  if (child) {
    int child_rank;
    CHECK(ncclCommUserRank(child, &child_rank));
    EXPECT(child_rank, rank == 0);
    EXPECT(start_sum(child), ncclInProgress);
    settle(child);
    EXPECT(result(), 1 + 3);
  }
  CHECK(ncclCommDestroy(child));
  CHECK(ncclCommDestroy(parent));
}

static void sum_without_rank_zero(ncclComm_t parent, int flags) {
  int excluded = 0;
  int child_rank;
  ncclComm_t child;
  CHECK(ncclCommShrink(parent, &excluded, 1, &child, NULL, flags));
  CHECK(ncclCommUserRank(child, &child_rank));
  EXPECT(child_rank, rank - 1);
  CHECK(start_sum(child));
  EXPECT(result(), 2 + 3);
  CHECK(ncclCommDestroy(child));
}

static void shrink_ends_a_hang_and_keeps_splits_in_step(void) {
  ncclComm_t parent = connect_ranks(1);
  connect_sum(parent);
  if (rank != 0) {
    CHECK(start_sum(parent));
    sum_without_rank_zero(parent, NCCL_SHRINK_ABORT);
  }
  ncclComm_t child;
  CHECK(ncclCommSplit(parent, 0, 0, &child, NULL));
  CHECK(start_sum(child));
  EXPECT(result(), 1 + 5 + 5);
  CHECK(ncclCommDestroy(child));
  CHECK(ncclCommDestroy(parent));
}

static void revoke_ends_a_hang(void) {
  ncclComm_t comm = connect_ranks(1);
  connect_sum(comm);
  if (rank != 0) {
    CHECK(start_sum(comm));
    EXPECT(cudaStreamQuery(stream), cudaErrorNotReady);
    CHECK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    EXPECT(result(), rank + 1);
    EXPECT(start_sum(comm), ncclInvalidUsage);
    sum_without_rank_zero(comm, NCCL_SHRINK_DEFAULT);
  }
  CHECK(rank == 0 ? ncclCommAbort(comm) : ncclCommDestroy(comm));
}

static void failed_and_simulated_groups_launch_nothing(void) {
  ncclComm_t comm = connect_ranks(1);
  CHECK(ncclGroupStart());
  CHECK(start_sum(comm));
  EXPECT(ncclSend(value, 1, ncclInt32, kRanks, comm, stream), ncclInvalidArgument);
  EXPECT(ncclGroupEnd(), ncclInvalidArgument);
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  CHECK(ncclGroupStart());
  CHECK(start_sum(comm));
  CHECK(ncclGroupSimulateEnd(&info));
  CHECK(start_sum(comm));
  EXPECT(result(), kSum);
  CHECK(ncclCommDestroy(comm));
}

#ifdef NCCL_COLLCONFIG_INITIALIZER
static void config_calls_pair_with_plain_ones(void) {
  ncclComm_t comm = connect_ranks(1);
  const ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  const ncclCollConfig_t unset = {0};
  EXPECT(ncclBroadcastConfig(value, value, 1, ncclInt32, 0, comm, stream, &unset),
         ncclInvalidArgument);
  CHECK(rank == 0
            ? start_sum(comm)
            : ncclAllReduceConfig(value, value, 1, ncclInt32, ncclSum, comm, stream, &config));
  EXPECT(result(), kSum);
  CHECK(ncclCommDestroy(comm));
}
#endif

static void captured_calls_run_on_replay_and_hold_the_communicator(void) {
  ncclComm_t comm = connect_ranks(0);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  EXPECT(start_sum(comm), ncclInProgress);
  settle(comm);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  EXPECT(result(), rank + 1);
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(executable, stream));
  EXPECT(result(), kRanks * kSum);

  ncclResult_t state;
  EXPECT(ncclCommFinalize(comm), ncclInProgress);
  usleep(kWhileUs);
  CHECK(ncclCommGetAsyncError(comm, &state));
  EXPECT(state, ncclInProgress);
  CHECK(cudaGraphExecDestroy(executable));
  settle(comm);
  CHECK(ncclCommDestroy(comm));
}

static long context_switches(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage));
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void hung_streams_sleep(void) {
  ncclComm_t comm = connect_ranks(1);
  connect_sum(comm);
  if (rank == 0) {
    usleep(kWhileUs);
    const long switches = context_switches();
    const clock_t cpu = clock();
    usleep(kWhileUs);
    EXPECT(context_switches() - switches < 10, 1);
    EXPECT(clock() - cpu < CLOCKS_PER_SEC / 100, 1);
  }
  CHECK(start_sum(comm));
  EXPECT(result(), kSum);
  CHECK(ncclCommDestroy(comm));
}

static void (*const kTests[])(void) = {
    nonblocking_launch_comes_later,
    nonblocking_split_stores_child_later,
    shrink_ends_a_hang_and_keeps_splits_in_step,
    revoke_ends_a_hang,
    failed_and_simulated_groups_launch_nothing,
#ifdef NCCL_COLLCONFIG_INITIALIZER
    config_calls_pair_with_plain_ones,
#endif
    captured_calls_run_on_replay_and_hold_the_communicator,
    hung_streams_sleep,
};

static void* run_rank(void* argument) {
  rank = (int)(intptr_t)argument;
  CHECK(cudaSetDevice(rank));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMallocHost((void**)&value, sizeof *value));
  for (size_t i = 0; i < sizeof kTests / sizeof *kTests; ++i) {
    *value = rank + 1;
    kTests[i]();
    meet();
  }
  return NULL;
}

int main(void) {
  pthread_t threads[kRanks];
  CHECK(pthread_barrier_init(&barrier, NULL, kRanks));
  for (intptr_t i = 0; i < kRanks; ++i)
    CHECK(pthread_create(&threads[i], NULL, run_rank, (void*)i));
  for (int i = 0; i < kRanks; ++i) CHECK(pthread_join(threads[i], NULL));
  puts("all passed");
}
