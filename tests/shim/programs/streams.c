// Streams, events and waits, while rank 1 holds up rank 0's calls. A call is known by its count.
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/resource.h>

#include "job.h"

static Rank r;
static ncclComm_t first, second, third;

// How the job reaches CUDA.
static CUresult (*record)(CUevent, CUstream);
static CUresult (*wait_for_event)(CUstream, CUevent, unsigned);

static int chosen(const char* word) { return arguments[0] && strcmp(arguments[0], word) == 0; }

static CUresult record_with_flags(CUevent event, CUstream stream) {
  return (CUresult)cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

// As a static runtime does it.
static void* by_proc_address(const char* name) {
  __typeof__(&cuGetProcAddress) find =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  void* function = NULL;
  CHECK(find("cuGetProcAddress", (void**)&find, 12000, 0, NULL));
  CHECK(find(name, &function, 12000, 0, NULL));
  return function;
}

static void choose_functions(void) {
  record = chosen("flags") ? record_with_flags : (void*)cudaEventRecord;
  wait_for_event = (void*)cudaStreamWaitEvent;
  if (chosen("driver")) {
    record = cuEventRecord;
    wait_for_event = cuStreamWaitEvent;
  } else if (chosen("dlsym")) {
    record = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuEventRecord");
    wait_for_event = dlsym(dlopen("libcudart.so.13", RTLD_NOW), "cudaStreamWaitEvent");
  } else if (chosen("proc_address")) {
    record = by_proc_address("cuEventRecord");
    wait_for_event = by_proc_address("cuStreamWaitEvent");
  }
}

static cudaStream_t new_stream(unsigned flags) {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

static cudaEvent_t new_event(void) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

static void sum_on(cudaStream_t stream, ncclComm_t comm, size_t count) {
  CHECK(ncclAllReduce(r.in, r.out, count, ncclInt32, ncclSum, comm, stream));
}

static void tie(cudaStream_t earlier, cudaStream_t later) {
  const cudaEvent_t event = new_event();
  CHECK(record(event, earlier));
  CHECK(wait_for_event(later, event, 0));
  CHECK(cudaEventDestroy(event));
}

// Each communicator is used once, so that no later call blocks the host to connect.
static void connect_and_hold_rank_1(void) {
  choose_functions();
  r = join_ranks(2);
  first = r.comm;
  CHECK(ncclCommSplit(first, 0, r.rank, &second, NULL));
  CHECK(ncclCommSplit(first, 0, r.rank, &third, NULL));
  sum_on(r.stream, first, 1);
  sum_on(r.stream, second, 1);
  sum_on(r.stream, third, 1);
  CHECK(cudaStreamSynchronize(r.stream));
  if (r.rank == 1) pause_at("held");
}

static void ties(void) {
  connect_and_hold_rank_1();
  const cudaStream_t between = new_stream(cudaStreamNonBlocking);
  const cudaStream_t side = new_stream(cudaStreamNonBlocking);
  sum_on(r.stream, first, 11);
  tie(r.stream, between);
  tie(between, side);
  sum_on(side, second, 12);
  tie(side, between);
  sum_on(between, third, 13);
  sum_on(r.stream, first, 14);
  CHECK(cudaDeviceSynchronize());
}

static void legacy_stream(void) {
  connect_and_hold_rank_1();
  sum_on(new_stream(cudaStreamDefault), first, 11);
  sum_on(NULL, second, 12);
  sum_on(new_stream(cudaStreamDefault), third, 13);
  sum_on(r.stream, third, 14);
  CHECK(cudaDeviceSynchronize());
}

static void no_ties(void) {
  connect_and_hold_rank_1();
  sum_on(r.stream, first, 11);

  cudaStream_t side = new_stream(cudaStreamNonBlocking);
  cudaEvent_t event = new_event();
  CHECK(record(event, r.stream));
  CHECK(record(event, new_stream(cudaStreamNonBlocking)));
  CHECK(wait_for_event(side, event, 0));
  sum_on(side, second, 21);  // The event was recorded anew.

  side = new_stream(cudaStreamNonBlocking);
  CHECK(record(event, r.stream));
  CHECK(cudaEventDestroy(event));
  event = new_event();
  CHECK(wait_for_event(side, event, 0));
  CHECK(record(event, r.stream));
  sum_on(side, second, 22);  // The event was a new one, and recorded only after the wait.

  side = new_stream(cudaStreamNonBlocking);
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeGlobal));
  tie(r.stream, side);
  tie(side, r.stream);
  CHECK(cudaStreamEndCapture(r.stream, &graph));
  sum_on(side, second, 23);  // The ties were part of a capture.

  side = new_stream(cudaStreamNonBlocking);
  tie(r.stream, side);
  sum_on(side, third, 24);
  CHECK(cudaStreamDestroy(side));
  sum_on(new_stream(cudaStreamNonBlocking), second, 25);  // The stream was a new one.

  sum_on(NULL, second, 26);  // The other streams are nonblocking.
  CHECK(cudaDeviceSynchronize());
}

static void stay_for_ever(void* unused) {
  for (;;) pause();
}

static void host_waits(void) {
  connect_and_hold_rank_1();
  const cudaStream_t behind = new_stream(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event();
  int value;
  void* memory;
  CHECK(cudaMalloc(&memory, 64));
  sum_on(r.stream, first, 11);
  sum_on(r.stream, first, 12);
  sum_on(new_stream(cudaStreamDefault), second, 13);
  tie(r.stream, behind);
  CHECK(record(event, behind));
  if (chosen("stream")) CHECK(cudaStreamSynchronize(behind));
  if (chosen("event")) CHECK(cuEventSynchronize(event));
  if (chosen("async_copy"))
    CHECK(cudaMemcpyAsync(&value, r.out, 4, cudaMemcpyDeviceToHost, behind));
  if (chosen("copy")) CHECK(cudaMemcpy(&value, r.out, 4, cudaMemcpyDeviceToHost));
  if (chosen("free")) CHECK(cudaFree(memory));
  if (chosen("unrelated") && r.rank == 0) {
    const cudaStream_t unrelated = new_stream(cudaStreamNonBlocking);
    CHECK(cudaLaunchHostFunc(unrelated, stay_for_ever, NULL));
    CHECK(cudaStreamSynchronize(unrelated));
  }
  CHECK(cudaDeviceSynchronize());
}

static void first_use_of_a_peer(void) {
  connect_and_hold_rank_1();
  if (r.rank == 0) CHECK(ncclSend(r.in, 11, ncclInt32, 1, first, r.stream));
  if (r.rank == 1) CHECK(ncclRecv(r.out, 11, ncclInt32, 0, first, r.stream));
  CHECK(cudaDeviceSynchronize());
}

static void pause_on_stream(void* token) { pause_at(token); }

static void busy_device(void) {
  r = join_ranks(2);
  sum_on(r.stream, r.comm, 1);
  if (r.rank == 1) CHECK(cudaLaunchHostFunc(r.stream, pause_on_stream, "busy"));
  sum_on(r.stream, r.comm, 11);
  if (r.rank == 0) CHECK(cudaLaunchHostFunc(r.stream, pause_on_stream, "busy again"));
  sum_on(r.stream, r.comm, 12);
  CHECK(cudaDeviceSynchronize());
}

static void fault(void) {
  r = single_rank();
  sum_on(r.stream, r.comm, 1);
  sum_on(r.stream, r.comm, 11);
  if (chosen("unnoticed")) pause_at("faulted");
  EXPECT(cudaStreamSynchronize(r.stream) >= cudaErrorIllegalAddress, 1);
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
  abort();
}

static void* synchronize(void* stream) { return (void*)cudaStreamSynchronize(stream); }

// One thread is stuck in the driver, and another ends the process.
static void stuck_in_the_driver(void) {
  r = single_rank();
  const Rank other = single_rank();
  CHECK(cudaLaunchHostFunc(r.stream, stay_for_ever, NULL));
  sum_on(r.stream, r.comm, 11);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, synchronize, r.stream));
  sum_on(other.stream, other.comm, 12);
  pause_at("stuck");
  CHECK(ncclCommAbort(other.comm));
  exit(7);
}

// The current device is the last one throughout. Device 1's default stream is busy at first.
static void default_streams_of_several_devices(void) {
  Rank ranks[3] = {{.rank = 0}, {.rank = 1}, {.rank = 2}};
  ncclComm_t comms[3];
  CHECK(ncclCommInitAll(comms, 3, NULL));
  for (int i = 0; i < 3; ++i) {
    use_device(&ranks[i]);
    ranks[i].stream = NULL;
    if (i == 1) CHECK(cudaLaunchHostFunc(NULL, pause_on_stream, "busy"));
  }
  CHECK(ncclGroupStart());
  for (int i = 0; i < 3; ++i) CHECK(sum(&ranks[i], comms[i], 11));
  CHECK(ncclGroupEnd());
  for (int i = 3; i-- > 0;) {
    CHECK(cudaSetDevice(i));
    CHECK(cudaDeviceSynchronize());
  }
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){SCENARIO(ties),
                                               SCENARIO(legacy_stream),
                                               SCENARIO(no_ties),
                                               SCENARIO(host_waits),
                                               SCENARIO(first_use_of_a_peer),
                                               SCENARIO(busy_device),
                                               SCENARIO(fault),
                                               SCENARIO(stuck_in_the_driver),
                                               SCENARIO(default_streams_of_several_devices),
                                               {NULL, NULL}});
}
