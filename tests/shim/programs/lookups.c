// Jobs that find NCCL with dlopen and dlsym. This program links neither NCCL nor CUDA.
#include <dlfcn.h>
#include <pthread.h>

#include "job.h"

#define FIND(library, name) ((__typeof__(&(name)))dlsym(library, #name))

static void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) fprintf(stderr, "%s\n", dlerror());
  EXPECT(library != NULL, 1);
  return library;
}

static ncclComm_t join(void* nccl, int size) {
  ncclComm_t comm;
  CHECK(FIND(nccl, ncclCommInitRank)(&comm, size, (ncclUniqueId){"an id"}, 0));
  return comm;
}

static void expect_absent(void* library, const char* name) {
  EXPECT(dlsym(library, name), NULL);
  EXPECT(dlerror() != NULL, 1);
}

static void two_copies(void) {
  expect_absent(RTLD_DEFAULT, "ncclAllReduce");
  void* first = load("libnccl.so.2");
  void* second = load(arguments[0]);
  expect_absent(second, "ncclSend");
  ncclComm_t on_first = join(first, 1);
  ncclComm_t on_second = join(second, 2);
  int data = 0;
  CHECK(FIND(first, ncclBcast)(&data, 1, ncclInt32, 0, on_first, NULL));
  // Only the second copy's own ncclBroadcast gives this result.
  EXPECT(FIND(second, ncclBcast)(&data, 77, ncclInt32, 0, on_second, NULL), 77);
  CHECK(FIND(second, ncclCommCount)(on_second, &data));
  EXPECT(data, 77);
  EXPECT(dlerror(), NULL);
  CHECK(FIND(first, ncclCommDestroy)(on_first));
}

// A library that links NCCL, loaded as Python loads an extension.
static void plugin(void) {
  void* library = load(arguments[0]);
  CHECK(((int (*)(void))dlsym(library, "reduce_once"))());
  CHECK(((int (*)(void))dlsym(library, "finds_own_dependency"))());
}

// Two libraries under RTLD_LOCAL, each with a CUDA runtime of its own.
static void two_runtimes(void) {
  expect_absent(RTLD_DEFAULT, "cudaFree");
  expect_absent(RTLD_DEFAULT, "cuEventRecord");
  void* libraries[] = {load(arguments[0]), load(arguments[1])};
  int own = 0;
  for (int i = 0; i < 4; ++i) {
    own += ((int (*)(void))dlsym(libraries[i % 2], "error_stays_in_own_runtime"))();
  }
  CHECK(dlclose(libraries[0]));
  printf("own %d, unloaded %d\n", own, dlopen(arguments[0], RTLD_NOW | RTLD_NOLOAD) == NULL);
}

static void rare_calls(void) {
  void* nccl = load(arguments[0]);
  ncclComm_t comm = join(nccl, 2);
  typedef int Any(void*, ...);
  CHECK(((int (*)(void*, void*, size_t, int, void*, void*, void*))dlsym(
      nccl, "ncclAllGatherConfig"))(NULL, NULL, 6, 99, comm, NULL, NULL));
  CHECK(((int (*)(void*, size_t, int, int, void*, size_t, int, int, unsigned, void*, void*))dlsym(
      nccl, "ncclPutSignal"))(NULL, 5, ncclInt8, 1, NULL, 0, 0, 0, 0, comm, NULL));
  CHECK(((int (*)(int, int, int, unsigned, void*, void*))dlsym(nccl, "ncclSignal"))(1, 0, 0, 0,
                                                                                    comm, NULL));
  CHECK(((int (*)(int, void*, void*, void*))dlsym(nccl, "ncclWaitSignal"))(0, NULL, comm, NULL));
  CHECK(((Any*)dlsym(nccl, "ncclCommWindowRegister"))(comm, NULL, 0L, NULL, 0));
  CHECK(((Any*)dlsym(nccl, "ncclDevCommCreate"))(comm, NULL, NULL));
  CHECK(((Any*)dlsym(nccl, "ncclCommSuspend"))(comm, 1));
  CHECK(((Any*)dlsym(nccl, "ncclCommResume"))(comm));

  ncclUniqueId id;
  ncclComm_t old_rank, new_rank;
  CHECK(((Any*)dlsym(nccl, "ncclCommGetUniqueId"))(comm, &id));
  CHECK(((Any*)dlsym(nccl, "ncclCommGrow"))(comm, 3, NULL, -1, &old_rank, NULL));
  CHECK(((Any*)dlsym(nccl, "ncclCommGrow"))(NULL, 3, &id, 2, &new_rank, NULL));
  CHECK(((Any*)dlsym(nccl, "ncclCommRevoke"))(comm, 0));
}

static void failures(void) {
  void* nccl = load(arguments[0]);
  ncclComm_t comm = join(nccl, 2);
  EXPECT(FIND(nccl, ncclBcast)(NULL, 4, ncclInt8, 0, comm, NULL), ncclInvalidArgument);
  CHECK(FIND(nccl, ncclBcast)(NULL, 1, ncclInt8, 0, comm, NULL));
}

static void main_thread_leaves(void) {
  join(load(arguments[0]), 2);
  pthread_exit(NULL);
}

// Prints what a library answers, for comparing with and without the shim.
static void results(void) {
  void* nccl = load(arguments[0]);
  ncclComm_t comm = NULL;
  ncclResult_t state;
  ncclUniqueId id = {{0}};
  int version = 0;
#define SHOW(name, ...) printf(#name " %d\n", FIND(nccl, name)(__VA_ARGS__))
  SHOW(ncclGetVersion, &version);
  SHOW(ncclGroupEnd);
  SHOW(ncclGroupStart);
  SHOW(ncclGroupEnd);
  SHOW(ncclAllReduce, NULL, NULL, 1, ncclInt8, ncclSum, NULL, NULL);
  SHOW(ncclBcast, NULL, 1, ncclInt8, 0, NULL, NULL);
  SHOW(ncclGroupStart);
  SHOW(ncclSend, NULL, 1, ncclInt8, 0, NULL, NULL);
  SHOW(ncclGroupEnd);
  SHOW(ncclCommGetAsyncError, NULL, &state);
  SHOW(ncclCommSplit, NULL, 0, 0, &comm, NULL);
  SHOW(ncclCommDestroy, NULL);
  SHOW(ncclCommAbort, NULL);
  SHOW(ncclCommInitRank, &comm, 2, id, 5);
  printf("version %d\n", version);
  if (dlopen("libcuda.so.1", RTLD_LAZY) == NULL) SHOW(ncclCommInitRank, &comm, 1, id, 0);
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){{"two_copies", two_copies},
                                               {"plugin", plugin},
                                               {"two_runtimes", two_runtimes},
                                               {"rare_calls", rare_calls},
                                               {"failures", failures},
                                               {"main_thread_leaves", main_thread_leaves},
                                               {"results", results},
                                               {NULL, NULL}});
}
