// What the C programs share. Each runs the scenario that its first argument names.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(actual, expected)                                                   \
  do {                                                                             \
    const long found = (long)(actual);                                             \
    if (found != (long)(expected)) {                                               \
      fprintf(stderr, "%s:%d: %s gave %ld\n", __FILE__, __LINE__, #actual, found); \
      _exit(70);                                                                   \
    }                                                                              \
  } while (0)
#define CHECK(call) EXPECT(call, 0)

typedef struct {
  int rank;
  int size;
  ncclUniqueId id;
  ncclComm_t comm;
  cudaStream_t stream;
  int* in;
  int* out;
} Rank;

typedef struct {
  const char* name;
  void (*run)(void);
} Scenario;

#define SCENARIO(name) \
  { #name, name }

static char** arguments;

static inline int run_scenario(char** argv, const Scenario* scenarios) {
  arguments = argv + 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  while (scenarios->name != NULL && strcmp(scenarios->name, argv[1]) != 0) ++scenarios;
  EXPECT(scenarios->name != NULL, 1);
  scenarios->run();
  return 0;
}

static inline void use_device(Rank* self) {
  const int value = self->rank + 1;
  CHECK(cudaSetDevice(self->rank));
  CHECK(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc((void**)&self->in, 4096));
  CHECK(cudaMalloc((void**)&self->out, 4096));
  CHECK(cudaMemcpy(self->in, &value, sizeof value, cudaMemcpyHostToDevice));
}

// Returns in each of `size` children. The parent exits with their worst status.
static inline Rank fork_ranks(int size) {
  Rank self = {.size = size};
  CHECK(ncclGetUniqueId(&self.id));
  for (self.rank = 0; self.rank < size; ++self.rank) {
    if (fork() != 0) continue;
    use_device(&self);
    return self;
  }
  int worst = 0;
  for (int status; wait(&status) > 0;) worst |= status;
  exit(worst != 0);
}

static inline Rank join_ranks(int size) {
  Rank self = fork_ranks(size);
  CHECK(ncclCommInitRank(&self.comm, size, self.id, self.rank));
  return self;
}

// This process, as a job of its own.
static inline Rank single_rank(void) {
  Rank self = {.size = 1};
  use_device(&self);
  CHECK(ncclGetUniqueId(&self.id));
  CHECK(ncclCommInitRank(&self.comm, 1, self.id, 0));
  return self;
}

static inline ncclResult_t sum(const Rank* self, ncclComm_t comm, size_t count) {
  return ncclAllReduce(self->in, self->out, count, ncclInt32, ncclSum, comm, self->stream);
}

static inline int result(const Rank* self) {
  int value = 0;
  CHECK(cudaStreamSynchronize(self->stream));
  CHECK(cudaMemcpy(&value, self->out, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

static inline void leave(const Rank* self) {
  CHECK(cudaStreamSynchronize(self->stream));
  CHECK(ncclCommDestroy(self->comm));
}

// Tells the test where the program is, and waits for its word.
static inline void pause_at(const char* token) {
  char word;
  puts(token);
  EXPECT(read(STDIN_FILENO, &word, 1), 1);
}
