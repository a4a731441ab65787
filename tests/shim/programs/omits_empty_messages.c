// Preloaded ahead of the shim, it makes PyTorch look like a release that sends no empty messages.
#include <dlfcn.h>
#include <nccl.h>

ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  __typeof__(&ncclSend) next = dlsym(RTLD_NEXT, "ncclSend");
  return count == 0 ? ncclSuccess : next(in, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  __typeof__(&ncclRecv) next = dlsym(RTLD_NEXT, "ncclRecv");
  return count == 0 ? ncclSuccess : next(out, count, type, peer, comm, stream);
}
