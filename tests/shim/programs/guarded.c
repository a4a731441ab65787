// Wrong and right NCCL calls, for `lockstep run --guard`.
#include "job.h"

static void expect_stop(const Rank* self, ncclResult_t result, const char* subject) {
  EXPECT(result, ncclInvalidUsage);
  EXPECT(strstr(ncclGetLastError(self->comm), subject) != NULL, 1);
}

static void expect_sum(const Rank* self, ncclComm_t comm) {
  CHECK(sum(self, comm, 1));
  EXPECT(result(self), self->size * (self->size + 1) / 2);
}

static void disagree(const Rank* self) {
  expect_sum(self, self->comm);
  expect_stop(self, sum(self, self->comm, self->rank == 1 ? 2 : 1), "size: rank 1 called");
  CHECK(ncclGroupStart());
  CHECK(sum(self, self->comm, 1));
  CHECK(ncclBcast(self->out, 1, ncclInt32, self->rank == 1, self->comm, self->stream));
  expect_stop(self, ncclGroupEnd(), "root");
  CHECK(cudaStreamSynchronize(self->stream));
  expect_sum(self, self->comm);
}

static void mismatch(void) {
  const Rank self = join_ranks(3);
  disagree(&self);
  leave(&self);
}

// Rank 1 comes only after rank 0 has launched.
static void late(void) {
  int launched[2];
  CHECK(pipe(launched));
  const Rank self = join_ranks(2);
  expect_sum(&self, self.comm);
  char word = 0;
  if (self.rank == 0) {
    CHECK(sum(&self, self.comm, 1));
    EXPECT(write(launched[1], &word, 1), 1);
    const cudaError_t error = cudaStreamSynchronize(self.stream);
    EXPECT(strstr(cudaGetErrorString(error), "disagree on its size") != NULL, 1);
    CHECK(cudaStreamSynchronize(self.stream));
    ncclResult_t state;
    CHECK(ncclCommGetAsyncError(self.comm, &state));
    expect_stop(&self, state, "size");
  } else {
    EXPECT(read(launched[0], &word, 1), 1);
    expect_stop(&self, sum(&self, self.comm, 2), "size");
  }
  expect_stop(&self, sum(&self, self.comm, 1), "cannot be used again");
  CHECK(ncclCommAbort(self.comm));
}

// Rank 1 disagrees after rank 0's hold has run out, and before NCCL has queued rank 0's kernel. The
// first use of another communicator keeps rank 0 at that point.
static void late_during_launch(void) {
  const Rank self = join_ranks(2);
  expect_sum(&self, self.comm);
  ncclComm_t unused;
  CHECK(ncclCommSplit(self.comm, 0, self.rank, &unused, NULL));
  // The receive returns once rank 0 is inside NCCL.
  CHECK(self.rank == 0 ? ncclGroupStart()
                       : ncclRecv(self.out, 1, ncclInt32, 0, unused, self.stream));
  const ncclResult_t outcome = sum(&self, self.comm, 1 + self.rank);
  if (self.rank == 0) {
    CHECK(ncclSend(self.in, 1, ncclInt32, 1, unused, self.stream));
    CHECK(sum(&self, unused, 1));
    expect_stop(&self, ncclGroupEnd(), "size");
    EXPECT(cudaStreamSynchronize(self.stream), cudaErrorUnknown);
  } else {
    expect_stop(&self, outcome, "size");
    usleep(100000);  // A revoke that comes too soon gives no sign of having ended.
    CHECK(sum(&self, unused, 1));
  }
  EXPECT(result(&self), 3);
}

// Each of rank 1's calls depends on rank 0 having returned from its own.
static void dependent(void) {
  int launched[2];
  CHECK(pipe(launched));
  const Rank self = join_ranks(2);
  expect_sum(&self, self.comm);
  for (char step = 0; step < 100; ++step) {
    if (self.rank == 1) EXPECT(read(launched[0], &step, 1), 1);
    CHECK(sum(&self, self.comm, 1));
    if (self.rank == 0) EXPECT(write(launched[1], &step, 1), 1);
    EXPECT(result(&self), 3);
  }
  leave(&self);
}

static void one_thread(void) {
  Rank ranks[2] = {{.rank = 0, .size = 2}, {.rank = 1, .size = 2}};
  ncclComm_t comms[2];
  CHECK(ncclCommInitAll(comms, 2, NULL));
  for (int i = 0; i < 2; ++i) use_device(&ranks[i]);
  for (int step = 0; step < 3; ++step) {
    CHECK(ncclGroupStart());
    for (int i = 0; i < 2; ++i) CHECK(sum(&ranks[i], comms[i], step == 2 ? 1 + i : 1));
    EXPECT(ncclGroupEnd(), step == 2 ? ncclInvalidUsage : ncclSuccess);
    for (int i = 0; i < 2; ++i) EXPECT(result(&ranks[i]), 3);
  }
}

// All of these are correct.
static void unusual(void) {
  const Rank self = join_ranks(2);
  expect_sum(&self, self.comm);
  if (self.rank == 0) {
    EXPECT(ncclBcast(self.out, 1, ncclInt32, 7, self.comm, self.stream), ncclInvalidArgument);
    CHECK(sum(&self, self.comm, 0));
    CHECK(ncclBcast(self.out, 4, ncclUint8, 0, self.comm, self.stream));
  } else {
    CHECK(ncclBcast(self.out, 1, ncclInt32, 0, self.comm, self.stream));
  }

  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CHECK(cudaStreamBeginCapture(self.stream, cudaStreamCaptureModeGlobal));
  CHECK(sum(&self, self.comm, 1));
  CHECK(cudaStreamEndCapture(self.stream, &graph));
  CHECK(cudaGraphInstantiate(&replay, graph, 0));
  CHECK(cudaGraphLaunch(replay, self.stream));
  EXPECT(result(&self), 3);
  CHECK(cudaGraphExecDestroy(replay));
  CHECK(cudaGraphDestroy(graph));
  expect_sum(&self, self.comm);

  if (self.rank == 0) {
    CHECK(ncclGather(self.in, self.out, 1, ncclInt32, 1, self.comm, self.stream));
  } else {
    CHECK(ncclRecv(self.out, 1, ncclInt32, 0, self.comm, self.stream));
  }
  expect_sum(&self, self.comm);
  leave(&self);
}

static void paused(void) {
  const Rank self = join_ranks(2);
  expect_sum(&self, self.comm);
  if (self.rank == 0) pause_at("paused");
  for (int step = 0; step < 3; ++step) expect_sum(&self, self.comm);
  leave(&self);
}

// One of two ranks that are started apart: its rank, and a file for the id. Rank 0 comes first.
static Rank join_apart(void) {
  Rank self = {.rank = atoi(arguments[0]), .size = 2};
  FILE* file = fopen(arguments[1], self.rank == 0 ? "w" : "r");
  if (self.rank == 0) CHECK(ncclGetUniqueId(&self.id));
  EXPECT(self.rank == 0 ? fwrite(&self.id, sizeof self.id, 1, file)
                        : fread(&self.id, sizeof self.id, 1, file),
         1);
  CHECK(fclose(file));
  puts("has the id");
  use_device(&self);
  CHECK(ncclCommInitRank(&self.comm, self.size, self.id, self.rank));
  return self;
}

static void node(void) {
  const Rank self = join_apart();
  expect_sum(&self, self.comm);
  expect_stop(&self, sum(&self, self.comm, 1 + self.rank), "size");
  expect_sum(&self, self.comm);
  if (self.rank == 0) pause_at("paused");
  for (int step = 0; step < 3; ++step) expect_sum(&self, self.comm);
  leave(&self);
}

int main(int count, char** argv) {
  EXPECT(count > 1, 1);
  static const Scenario scenarios[] = {
      SCENARIO(mismatch), SCENARIO(late),   SCENARIO(dependent), SCENARIO(one_thread),
      SCENARIO(unusual),  SCENARIO(paused), SCENARIO(node),      SCENARIO(late_during_launch),
      {NULL, NULL}};
  return run_scenario(argv, scenarios);
}
