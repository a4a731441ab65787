// Calls the driver as a preloaded tool does, twice from the main thread and once from another,
// and prints the results. Its runtime calls reach the same functions from inside the rig.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void* driver;
static cudaEvent_t event;

static void* query(void* unused) {
  CUresult (*function)(CUevent) = dlsym(driver, "cuEventQuery");
  printf("query gave %d\n", function(event));
  return unused;
}

int main(void) {
  setlinebuf(stdout);
  driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  EXPECT(driver != NULL, 1);
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, NULL));
  CHECK(cudaEventQuery(event));

  CUresult (*record)(CUevent, CUstream) = dlsym(driver, "cuEventRecord");
  printf("record gave %d\n", record(event, NULL));
  query(NULL);
  query(NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, query, NULL));
  CHECK(pthread_join(thread, NULL));

  if (fork() == 0) exit(0);  // The child must not report its parent's calls.
  wait(NULL);
}
