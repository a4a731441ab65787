// The device: what events see, which calls block the host, and faults.
#include <time.h>

#include "ranks.h"

static cudaEvent_t pending;
static void* memory;

static void set_flag(void* flag) { *(atomic_int*)flag = 1; }

static void await_by_polling(cudaEvent_t event) {
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) usleep(1000);
  CHECK(cuEventQuery(event));
}

// The second collective, between two events as a tool would record them.
typedef struct {
  cudaEvent_t first_ended, second_reached, second_ended;
} Events;

static Events sum_twice(void) {
  Events events;
  ncclComm_t comm = join();
  CHECK(sum(comm));
  events.first_ended = record(stream);
  events.second_reached = record(stream);
  CHECK(sum(comm));
  events.second_ended = record(stream);
  return events;
}

static void a_stalled_collective_is_reached(void) {
  const Events events = sum_twice();
  await_by_polling(events.second_reached);
  usleep(kWhileUs);
  EXPECT(cuEventQuery(events.second_ended), CUDA_ERROR_NOT_READY);
}

static void a_busy_device_does_not_reach_its_collective(void) {
  const Events events = sum_twice();
  await_by_polling(rank == 1 ? events.first_ended : events.second_reached);
  meet();
  usleep(kWhileUs);
  EXPECT(cuEventQuery(rank == 1 ? events.second_reached : events.second_ended),
         CUDA_ERROR_NOT_READY);
}

static long now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void a_slow_device_goes_on(void) {
  const long start = now_ms();
  const Events events = sum_twice();
  CHECK(cuEventSynchronize(events.second_reached));
  if (rank == 1) EXPECT(now_ms() - start >= 200, 1);
  EXPECT(result(), 3);
}

static void expect_sticky(int error) {
  ncclComm_t comm = join();
  cudaStream_t side;
  static atomic_int ran;
  CHECK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  hold_stream(side);
  CHECK(cudaLaunchHostFunc(side, set_flag, &ran));
  CHECK(sum(comm));
  cudaEvent_t earlier = record(stream);
  CHECK(cudaEventSynchronize(earlier));
  CHECK(sum(comm));
  if (rank == 1) {
    EXPECT(cudaStreamSynchronize(side), error);
    for (int i = 0; i < 2; ++i) EXPECT(cudaGetLastError(), error);
    EXPECT(cuEventQuery(earlier), error);
    EXPECT(cuEventRecord(earlier, stream), error);
    EXPECT(cudaMalloc(&memory, 1), error);
    EXPECT(cudaDeviceSynchronize(), error);
    EXPECT(sum(comm), ncclUnhandledCudaError);
    CHECK(ncclCommAbort(comm));
    CHECK(cudaSetDevice(0));
    CHECK(cudaMalloc(&memory, 1));
    release_stream();
  }
  meet();
  usleep(kWhileUs);
  EXPECT(ran, 0);
  if (rank == 0) EXPECT(cudaStreamQuery(stream), cudaErrorNotReady);
}

static void an_illegal_address_is_sticky(void) { expect_sticky(700); }
static void an_assert_is_sticky(void) { expect_sticky(710); }

static int synchronize(void) { return cudaStreamSynchronize(stream); }
static int free_memory(void) { return cudaFree(memory); }
static int query(void) { return cuEventQuery(pending); }

static int copy_to_pageable(void) {
  int value;
  return cudaMemcpyAsync(&value, memory, sizeof value, cudaMemcpyDeviceToHost, stream);
}

static void expect_waits(int queries_block) {
  int (*const waits[])(void) = {synchronize, copy_to_pageable, free_memory};
  use_device(0);
  CHECK(cudaMalloc(&memory, sizeof(int)));
  for (int i = 0; i < 3; ++i) {
    hold_stream(stream);
    CHECK(cudaMemcpyAsync(values, memory, sizeof(int), cudaMemcpyDeviceToHost, stream));  // Pinned.
    pending = record(stream);
    EXPECT(query(), CUDA_ERROR_NOT_READY);
    Background* waiting = start_call(waits[i]);
    EXPECT(is_blocked(waiting), 1);
    Background* querying = start_call(query);
    // A query can still get in before the other thread has begun to wait.
    while (queries_block && !is_blocked(querying)) querying = start_call(query);
    if (!queries_block) EXPECT(await_call(querying), CUDA_ERROR_NOT_READY);
    release_stream();
    CHECK(await_call(waiting));
    if (queries_block) await_call(querying);
    CHECK(query());
  }
}

static void copies_and_frees_wait_for_the_device(void) { expect_waits(0); }
static void a_query_can_block_behind_them(void) { expect_waits(1); }

static void a_stream_waits_for_an_event(void) {
  cudaStream_t other;
  use_device(0);
  CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  hold_stream(stream);
  CHECK(cuStreamWaitEvent(other, record(stream), 0));
  pending = record(other);
  usleep(kWhileUs);
  EXPECT(query(), CUDA_ERROR_NOT_READY);
  release_stream();
  await_by_polling(pending);
}

static void each_device_has_its_own_default_stream(void) {
  ncclComm_t comms[2];
  cudaEvent_t reached[2], ended[2];
  CHECK(ncclCommInitAll(comms, 2, NULL));
  use_device(1);
  values[1] = 2;
  hold_stream(NULL);
  CHECK(ncclGroupStart());
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaSetDevice(i));
    reached[i] = record(NULL);
    CHECK(ncclAllReduce(values + i, values + i, 1, ncclInt32, ncclSum, comms[i], NULL));
  }
  CHECK(ncclGroupEnd());
  EXPECT(cuEventRecord(reached[0], NULL), CUDA_ERROR_INVALID_HANDLE);
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaSetDevice(i));
    ended[i] = record(NULL);
  }
  await_by_polling(reached[0]);
  EXPECT(cuEventQuery(reached[1]), CUDA_ERROR_NOT_READY);
  EXPECT(cuEventQuery(ended[0]), CUDA_ERROR_NOT_READY);
  release_stream();
  for (int i = 0; i < 2; ++i) await_by_polling(ended[i]);
  for (int i = 0; i < 2; ++i) EXPECT(values[i], 3);
}

static void* look_up(const char* name, int version) {
  void* function;
  CHECK(cuGetProcAddress(name, &function, version, 0, NULL));
  EXPECT(function != NULL, 1);
  return function;
}

#define DRIVER(name) ((__typeof__(&(name)))look_up(#name, CUDA_VERSION))

static void graphs_work_through_looked_up_driver_calls(void) {
  CUresult (*instantiate_in_cuda_11)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t) =
      look_up("cuGraphInstantiate", 11000);
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters = {0};
  CUgraph graph;
  CUgraphExec executables[3];
  ncclComm_t comm = join();
  EXPECT(DRIVER(cuGetProcAddress), cuGetProcAddress);
  CHECK(DRIVER(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(sum(comm));
  CHECK(DRIVER(cuStreamEndCapture)(stream, &graph));
  CHECK(DRIVER(cuGraphInstantiate)(&executables[0], graph, 0));
  CHECK(DRIVER(cuGraphInstantiateWithParams)(&executables[1], graph, &parameters));
  CHECK(instantiate_in_cuda_11(&executables[2], graph, NULL, NULL, 0));
  CHECK(DRIVER(cuGraphDestroy)(graph));
  for (int i = 0; i < 3; ++i) {
    values[0] = i + 1;
    CHECK(DRIVER(cuGraphLaunch)(executables[i], stream));
    EXPECT(result(), 2 * (i + 1));
    CHECK(DRIVER(cuGraphExecDestroy)(executables[i]));
  }
  CHECK(ncclCommDestroy(comm));
}

// As nvcc registers PyTorch's kernels.
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, void*, void*,
                            void*, void*, int*);

static void launch(const char* mangled_name, void* argument) {
  const dim3 one = {1, 1, 1};
  __cudaRegisterFunction(NULL, mangled_name, NULL, mangled_name, 0, NULL, NULL, NULL, NULL, NULL);
  CHECK(cudaLaunchKernel(mangled_name, one, one, &argument, 0, stream));
}

static void pytorch_kernels_sleep_and_assert(void) {
  const char* assertion = "_ZN2at6native25_assert_async_cuda_kernelIiEEvPKT_NS0_3MsgE";
  long cycles = 200000000;
  use_device(0);
  const long start = now_ms();
  launch("_ZN2at4cuda12_GLOBAL__N_111spin_kernelEl", &cycles);
  launch(assertion, &values);
  CHECK(synchronize());
  EXPECT(now_ms() - start >= 200, 1);
  values[0] = 0;
  launch(assertion, &values);
  EXPECT(synchronize(), cudaErrorAssert);
}

int main(void) {
  RUN_RANKS(2, a_stalled_collective_is_reached, "GPULESS_STALL=1:2");
  RUN_RANKS(2, a_busy_device_does_not_reach_its_collective, "GPULESS_BUSY=1:2");
  RUN_RANKS(2, a_slow_device_goes_on, "GPULESS_BUSY=1:2:200");
  RUN_RANKS(2, an_illegal_address_is_sticky, "GPULESS_FAULT=1:2");
  RUN_RANKS(2, an_assert_is_sticky, "GPULESS_FAULT=1:2:710");
  RUN_RANKS(1, copies_and_frees_wait_for_the_device);
  RUN_RANKS(1, a_query_can_block_behind_them, "GPULESS_BLOCKING_QUERY=1");
  RUN_RANKS(1, a_stream_waits_for_an_event);
  RUN_RANKS(1, each_device_has_its_own_default_stream);
  RUN_RANKS(2, graphs_work_through_looked_up_driver_calls);
  RUN_RANKS(1, pytorch_kernels_sleep_and_assert);
  puts("all passed");
}
