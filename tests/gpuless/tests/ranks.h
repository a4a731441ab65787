// Runs a test in one new process per rank, so that each test can set its own switches.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

// The further arguments are the environment, as "NAME=VALUE".
#define RUN_RANKS(count, ...) \
  run_ranks(count, #__VA_ARGS__, FIRST(__VA_ARGS__, 0), (char*[]){REST(__VA_ARGS__, NULL)})
#define FIRST(first, ...) first
#define REST(first, ...) __VA_ARGS__

// kWhileUs is how long a call gets to return wrongly. No correct outcome depends on it.
enum { kWhileUs = 100000, kIds = 3, kValues = 1 << 20 };

static struct {
  pthread_barrier_t barrier;
  ncclUniqueId ids[kIds];
  atomic_int late_arrivals;
} * shared;

static int rank, ranks;
static cudaStream_t stream;
static int* values;  // Pinned, so that the host can read what the stream wrote.

static inline void meet(void) { pthread_barrier_wait(&shared->barrier); }

static inline void use_device(int device) {
  CHECK(cudaSetDevice(device));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMallocHost((void**)&values, kValues * sizeof *values));
  values[0] = rank + 1;
}

static inline ncclResult_t try_join(ncclComm_t* comm, int blocking) {
  static int ids_used;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  return ncclCommInitRankConfig(comm, ranks, shared->ids[ids_used++], rank, &config);
}

static inline ncclComm_t join(void) {
  ncclComm_t comm;
  if (!values) use_device(rank);
  CHECK(try_join(&comm, 1));
  return comm;
}

static inline ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state;
  CHECK(ncclCommGetAsyncError(comm, &state));
  return state;
}

static inline void settle(ncclComm_t comm) {
  while (state_of(comm) == ncclInProgress) usleep(1000);
  CHECK(state_of(comm));
}

static inline ncclResult_t sum(ncclComm_t comm) {
  return ncclAllReduce(values, values + 1, 1, ncclInt32, ncclSum, comm, stream);
}

static inline int result(void) {
  CHECK(cudaStreamSynchronize(stream));
  return values[1];
}

// Rank 1 is late for `call`, and the other ranks must wait for it.
#define EXPECT_WAIT_FOR_RANK_1(call)                          \
  do {                                                        \
    meet();                                                   \
    const int before = shared->late_arrivals;                 \
    meet();                                                   \
    if (rank == 1) usleep(kWhileUs), ++shared->late_arrivals; \
    CHECK(call);                                              \
    EXPECT(shared->late_arrivals, before + 1);                \
  } while (0)

// Rank 1 makes `call` only once it has returned on the other ranks.
#define EXPECT_NO_WAIT_FOR_RANK_1(call) \
  do {                                  \
    if (rank == 1) meet();              \
    CHECK(call);                        \
    if (rank != 1) meet();              \
  } while (0)

// A call made on a thread of its own, to see whether it blocks.
typedef struct {
  int (*call)(void);
  pthread_t thread;
  int result;
  atomic_int returned;
} Background;

static inline void* make_call(void* argument) {
  Background* background = argument;
  CHECK(cudaSetDevice(rank));
  background->result = background->call();
  background->returned = 1;
  return NULL;
}

static inline Background* start_call(int (*call)(void)) {
  Background* background = calloc(1, sizeof *background);
  background->call = call;
  CHECK(pthread_create(&background->thread, NULL, make_call, background));
  return background;
}

static inline int is_blocked(const Background* background) {
  usleep(kWhileUs);
  return !background->returned;
}

static inline int await_call(Background* background) {
  CHECK(pthread_join(background->thread, NULL));
  return background->result;
}

// Keeps a stream from going on until release_stream.
static cuuint32_t released;

static inline void hold_stream(cudaStream_t held) {
  __atomic_store_n(&released, 0, __ATOMIC_RELEASE);
  CHECK(cuStreamWaitValue32(held, (CUdeviceptr)&released, 1, CU_STREAM_WAIT_VALUE_EQ));
}

static inline void release_stream(void) { __atomic_store_n(&released, 1, __ATOMIC_RELEASE); }

static inline cudaEvent_t record(cudaStream_t on) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cuEventRecord(event, on));
  return event;
}

static inline void run_ranks(int count, const char* label, void (*test)(void), char** environment) {
  ranks = count;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t between_processes;
  CHECK(pthread_barrierattr_init(&between_processes));
  CHECK(pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED));
  CHECK(pthread_barrier_init(&shared->barrier, &between_processes, count));
  for (int i = 0; i < kIds; ++i) CHECK(ncclGetUniqueId(&shared->ids[i]));
  printf("running %s\n", label);
  fflush(stdout);
  for (rank = 0; rank < count; ++rank) {
    const pid_t child = fork();
    CHECK(child < 0);
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (char** setting = environment; *setting; ++setting) putenv(*setting);
    test();
    _exit(0);
  }
  for (int status; wait(&status) > 0;) CHECK(status);
}
