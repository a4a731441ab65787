// A second libnccl, with the calls that the GPU stand-in lacks. It has no ncclSend, and each call
// succeeds unless its count asks for something else.
#include <stddef.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  char bytes[128];
} Id;

enum { kFails = 2, kRefusedLate = 4, kMarks = 77 };
static char communicators[8];
static int made;

int ncclCommInitRank(void** comm, int size, Id id, int rank) {
  *comm = &communicators[made++];
  return 0;
}
int ncclCommGrow(void* old, int size, const Id* id, int rank, void** comm, void* config) {
  *comm = &communicators[made++];
  return 0;
}
int ncclCommGetUniqueId(void* comm, Id* id) {
  memset(id, 'g', sizeof *id);
  return 0;
}
int ncclBroadcast(void* in, void* out, size_t count, int type, int root, void* comm, void* stream) {
  char word;
  if (count == kRefusedLate && read(STDIN_FILENO, &word, 1) != 1) return 3;
  return count == kFails || count == kRefusedLate || count == kMarks ? (int)count : 0;
}
int ncclBcast(void* data, size_t count, int type, int root, void* comm, void* stream) {
  return ncclBroadcast(data, data, count, type, root, comm, stream);
}
int ncclCommGetAsyncError(void* comm, int* state) {
  *state = kMarks;
  return 0;
}
int pncclCommGetAsyncError(void* comm, int* state) __attribute__((alias("ncclCommGetAsyncError")));
int ncclCommCount(void* comm, int* count) {
  volatile int result = ncclCommGetAsyncError(comm, count);  // No tail call.
  return result;
}
int ncclAllGatherConfig(void) { return 0; }
int ncclPutSignal(void) { return 0; }
int ncclSignal(void) { return 0; }
int ncclWaitSignal(void) { return 0; }
int ncclCommWindowRegister(void) { return 0; }
int ncclDevCommCreate(void) { return 0; }
int ncclCommSuspend(void) { return 0; }
int ncclCommResume(void) { return 0; }
int ncclCommRevoke(void) { return 0; }
