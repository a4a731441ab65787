// NCCL's calls, groups and communicators.
#include "job.h"

static void collectives(void) {
  const Rank r = join_ranks(2);
  CHECK(ncclAllReduce(r.in, r.out, 1, ncclInt32, ncclSum, r.comm, r.stream));  // The first call.
  EXPECT(result(&r), 3);
  CHECK(ncclBcast(r.out, 2, ncclFloat16, 1, r.comm, r.stream));
  CHECK(ncclBroadcast(r.in, r.out, 3, ncclBfloat16, 0, r.comm, NULL));
  CHECK(ncclReduce(r.in, r.out, 4, ncclFloat64, ncclMax, 1, r.comm, r.stream));
  CHECK(ncclAllGather(r.in, r.out, 5, ncclUint8, r.comm, r.stream));
  CHECK(ncclReduceScatter(r.in, r.out, 6, ncclFloat32, ncclAvg, r.comm, r.stream));
  CHECK(sum(&r, r.comm, 0));
  CHECK(ncclAlltoAll(r.in, r.out, 7, ncclInt64, r.comm, r.stream));
  CHECK(ncclGather(r.in, r.out, 8, ncclInt8, 0, r.comm, r.stream));
  CHECK(ncclScatter(r.in, r.out, 9, ncclUint32, 1, r.comm, r.stream));
  float factor = 2;
  ncclRedOp_t scaled;
  CHECK(ncclRedOpCreatePreMulSum(&scaled, &factor, ncclFloat32, ncclScalarHostImmediate, r.comm));
  CHECK(ncclAllReduce(r.in, r.out, 10, ncclFloat32, scaled, r.comm, r.stream));
  leave(&r);
}

static void groups(void) {
  const Rank r = join_ranks(2);
  CHECK(ncclGroupStart());
  CHECK(ncclGroupStart());
  CHECK(ncclSend(r.in, 0, ncclInt32, 1 - r.rank, r.comm, r.stream));
  CHECK(ncclGroupEnd());
  CHECK(ncclRecv(r.out, 0, ncclInt32, 1 - r.rank, r.comm, r.stream));
  CHECK(sum(&r, r.comm, 1));
  CHECK(ncclGroupEnd());

  EXPECT(ncclBroadcast(r.in, r.out, 20, ncclInt32, 9, r.comm, r.stream), ncclInvalidArgument);

  CHECK(ncclGroupStart());
  CHECK(sum(&r, r.comm, 30));
  EXPECT(ncclBroadcast(r.in, r.out, 31, ncclInt32, 9, r.comm, r.stream), ncclInvalidArgument);
  EXPECT(ncclGroupEnd(), ncclInvalidArgument);

  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  CHECK(ncclGroupStart());
  CHECK(sum(&r, r.comm, 40));
  CHECK(ncclGroupSimulateEnd(&estimate));

  CHECK(sum(&r, r.comm, 2));
  EXPECT(result(&r), 3);
  leave(&r);
}

// Rank 0 sends 0 and 1 elements, and rank 1 sends 2 and 3.
static void exchange_with(const Rank* r, int peer, ncclDataType_t type) {
  CHECK(ncclSend(r->in, 2 * r->rank + peer, type, peer, r->comm, r->stream));
  CHECK(ncclRecv(r->out + 8 * peer, 2 * peer + r->rank, type, peer, r->comm, r->stream));
}

static void exchanges(void) {
  const Rank r = join_ranks(2);
  CHECK(ncclGroupStart());
  for (int peer = 0; peer < 2; ++peer) exchange_with(&r, peer, ncclInt32);
  CHECK(ncclGroupEnd());

  CHECK(ncclGroupStart());
  exchange_with(&r, r.rank, ncclInt8);
  exchange_with(&r, 1 - r.rank, ncclInt32);
  CHECK(ncclGroupEnd());

  CHECK(ncclGroupStart());
  for (int twice = 0; twice < 2; ++twice) exchange_with(&r, 1 - r.rank, ncclInt32);
  CHECK(ncclGroupEnd());
  CHECK(sum(&r, r.comm, 1));
  leave(&r);
}

static void await(ncclComm_t comm, ncclResult_t state) {
  while (state == ncclInProgress) CHECK(ncclCommGetAsyncError(comm, &state));
  CHECK(state);
}

// Ranks 0 and 2 split off in reverse order, twice, and then go on without rank 1.
static void make_children(const Rank* r) {
  for (int round = 0; round < 2; ++round) {
    ncclComm_t child = NULL;
    const int color = r->rank == 1 ? NCCL_SPLIT_NOCOLOR : 5;
    ncclCommSplit(r->comm, color, -r->rank, &child, NULL);
    await(r->comm, ncclInProgress);
    if (child != NULL) await(child, sum(r, child, 2 + round));
  }
  if (r->rank == 1) return;
  EXPECT(result(r), 4);
  int excluded = 1;
  ncclComm_t survivors = NULL;
  ncclCommShrink(r->comm, &excluded, 1, &survivors, NULL, NCCL_SHRINK_DEFAULT);
  while (__atomic_load_n(&survivors, __ATOMIC_ACQUIRE) == NULL) usleep(100);
  await(survivors, ncclInProgress);
  await(survivors, sum(r, survivors, 4));
  EXPECT(result(r), 4);
}

static void children(void) {
  const Rank r = join_ranks(3);
  make_children(&r);
}

static Rank join_without_blocking(int size) {
  Rank r = fork_ranks(size);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclResult_t state = ncclCommInitRankConfig(&r.comm, size, r.id, r.rank, &config);
  await(r.comm, state);
  return r;
}

static void nonblocking_children(void) {
  const Rank r = join_without_blocking(3);
  make_children(&r);
}

// Rank 0's second call cannot finish until the test lets rank 1 make it.
static void hold_second_call(const Rank* r) {
  await(r->comm, sum(r, r->comm, 1));
  if (r->rank == 1) pause_at("held");
  await(r->comm, sum(r, r->comm, 2));
  EXPECT(result(r), 3);
}

static void late_rank(void) {
  const Rank r = join_ranks(2);
  hold_second_call(&r);
}

static void nonblocking_late_rank(void) {
  const Rank r = join_without_blocking(2);
  hold_second_call(&r);
}

static void late_split(void) {
  const Rank r = join_ranks(2);
  if (r.rank == 1) pause_at("held");
  ncclComm_t child;
  CHECK(ncclCommSplit(r.comm, 0, 0, &child, NULL));
}

static void aborted(void) {
  const Rank r = join_ranks(2);
  CHECK(sum(&r, r.comm, 1));
  EXPECT(result(&r), 3);
  if (r.rank == 0) CHECK(sum(&r, r.comm, 2));
  CHECK(ncclCommAbort(r.comm));
  CHECK(cudaStreamSynchronize(r.stream));
}

// After a reset, the shim's events would be dead.
static void reset(void) {
  const Rank r = single_rank();
  CHECK(sum(&r, r.comm, 1));
  CHECK(cudaStreamSynchronize(r.stream));
  CHECK(cudaDeviceReset());
}

static void drive_from_one_thread(Rank* ranks) {
  for (int round = 0; round < 3; ++round) {
    CHECK(ncclGroupStart());
    for (int i = 0; i < 3; ++i) CHECK(sum(&ranks[i], ranks[i].comm, 1));
    CHECK(ncclGroupEnd());
    for (int i = 0; i < 3; ++i) EXPECT(result(&ranks[i]), 6);
  }
  for (int i = 0; i < 3; ++i) leave(&ranks[i]);
}

static void ranks_in_one_process(void) {
  Rank ranks[3] = {{.rank = 0}, {.rank = 1}, {.rank = 2}};
  ncclComm_t comms[3];
  CHECK(ncclCommInitAll(comms, 3, NULL));
  for (int i = 0; i < 3; ++i) {
    use_device(&ranks[i]);
    ranks[i].comm = comms[i];
  }
  drive_from_one_thread(ranks);

  ncclUniqueId id;
  CHECK(ncclGetUniqueId(&id));
  ncclComm_t slot = NULL;
  CHECK(ncclGroupStart());
  for (int i = 0; i < 3; ++i) {
    CHECK(cudaSetDevice(i));
    CHECK(ncclCommInitRank(&slot, 3, id, i));
    ranks[i].comm = slot;
  }
  CHECK(ncclGroupEnd());
  drive_from_one_thread(ranks);
}

// The shim's thread has a marker to poll all through a capture in global mode.
static void graph(void) {
  const Rank r = join_ranks(2);
  ncclComm_t other;
  Rank side = r;
  CHECK(ncclCommSplit(r.comm, 0, r.rank, &other, NULL));
  CHECK(cudaStreamCreateWithFlags(&side.stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc((void**)&side.out, 64));
  CHECK(sum(&side, other, 8));  // The first use connects, and needs both ranks.
  if (r.rank == 0) CHECK(sum(&side, other, 9));

  cudaGraph_t captured;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(r.stream, cudaStreamCaptureModeGlobal));
  CHECK(sum(&r, r.comm, 1));
  CHECK(sum(&r, r.comm, 2));
  if (r.rank == 0) pause_at("capturing");
  CHECK(cudaStreamEndCapture(r.stream, &captured));
  if (r.rank == 1) CHECK(sum(&side, other, 9));
  CHECK(cudaGraphInstantiate(&executable, captured, 0));
  CHECK(cudaGraphDestroy(captured));
  for (int replay = 0; replay < 3; ++replay) CHECK(cudaGraphLaunch(executable, r.stream));
  EXPECT(result(&r), 3);
  CHECK(cudaStreamSynchronize(side.stream));
  CHECK(cudaGraphExecDestroy(executable));
  leave(&r);
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2, 1);
  return run_scenario(argv, (const Scenario[]){{"collectives", collectives},
                                               {"groups", groups},
                                               {"exchanges", exchanges},
                                               {"children", children},
                                               {"nonblocking_children", nonblocking_children},
                                               {"late_rank", late_rank},
                                               {"nonblocking_late_rank", nonblocking_late_rank},
                                               {"late_split", late_split},
                                               {"aborted", aborted},
                                               {"reset", reset},
                                               {"ranks_in_one_process", ranks_in_one_process},
                                               {"graph", graph},
                                               {NULL, NULL}});
}
