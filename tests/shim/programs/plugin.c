// A library that links NCCL.
#include <dlfcn.h>

#include "job.h"

int reduce_once(void) {
  const Rank r = single_rank();
  CHECK(sum(&r, r.comm, 1));
  leave(&r);
  return 0;
}

// Under RTLD_LOCAL, only a lookup made from this library can see these.
int finds_own_dependency(void) {
  return dlsym(RTLD_DEFAULT, "ncclGetVersion") == NULL || dlsym(RTLD_NEXT, "cudaMalloc") == NULL;
}
