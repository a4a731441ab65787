// How ranks find each other: init, split, grow, first use, and sends.
#include "ranks.h"

static ncclComm_t comms[2];

static ncclResult_t broadcast(ncclComm_t comm) {
  return ncclBroadcast(values, values + 1, 1, ncclInt32, 0, comm, stream);
}

static ncclResult_t pass_on(ncclComm_t comm, int sender, size_t count) {
  return rank == sender ? ncclSend(values, count, ncclInt32, 1 - rank, comm, stream)
                        : ncclRecv(values + 1, count, ncclInt32, 1 - rank, comm, stream);
}

static ncclComm_t join_without_blocking(void) {
  ncclComm_t comm;
  use_device(rank);
  EXPECT(try_join(&comm, 0), ncclInProgress);
  settle(comm);
  return comm;
}

static void first_use_of_each_algorithm_blocks(void) {
  ncclComm_t comm = join();
  EXPECT_WAIT_FOR_RANK_1(sum(comm));
  EXPECT_NO_WAIT_FOR_RANK_1(sum(comm));
  EXPECT(result(), 6);
  EXPECT_WAIT_FOR_RANK_1(broadcast(comm));
  EXPECT_NO_WAIT_FOR_RANK_1(broadcast(comm));
  EXPECT(result(), 1);
}

static void collectives_can_connect_at_init(void) {
  ncclComm_t comm = join();
  EXPECT_NO_WAIT_FOR_RANK_1(sum(comm));
  EXPECT(result(), 3);
}

static void first_use_of_each_direction_blocks(void) {
  ncclComm_t comm = join();
  for (int sender = 0; sender < 2; ++sender) {
    EXPECT_WAIT_FOR_RANK_1(pass_on(comm, sender, 1));
    EXPECT_NO_WAIT_FOR_RANK_1(pass_on(comm, sender, 1));
  }
  EXPECT(result(), 2 - rank);
}

static int sum_on_own_first(void) { return sum(comms[rank]); }

static void opposite_first_uses_deadlock(void) {
  for (int i = 0; i < 2; ++i) comms[i] = join();
  EXPECT(is_blocked(start_call(sum_on_own_first)), 1);
  meet();
}

static void a_nonblocking_communicator_connects_in_the_background(void) {
  ncclComm_t comm = join_without_blocking();
  if (rank == 1) meet();
  EXPECT(sum(comm), ncclInProgress);
  if (rank == 0) {
    usleep(kWhileUs);
    EXPECT(state_of(comm), ncclInProgress);
    meet();
  }
  settle(comm);
  EXPECT(result(), 3);
}

static void a_peer_that_is_gone_refuses_to_connect(void) {
  ncclComm_t comm = join();
  if (rank == 1) CHECK(ncclCommAbort(comm));
  meet();
  if (rank == 0) EXPECT(sum(comm), ncclRemoteError);
}

static void only_a_small_send_ends_without_its_receive(void) {
  ncclComm_t comm = join();
  CHECK(pass_on(comm, 0, 1));
  EXPECT_NO_WAIT_FOR_RANK_1(pass_on(comm, 0, 1) || cudaStreamSynchronize(stream));
  values[kValues - 2] = rank == 0 ? 7 : 0;
  EXPECT_WAIT_FOR_RANK_1(pass_on(comm, 0, kValues - 1) || cudaStreamSynchronize(stream));
  if (rank == 1) EXPECT(values[kValues - 1], 7);
}

// Rank 1 writes out what the others leave to NCCL.
static void expanded_collectives_pair_with_sends_and_receives(void) {
  ncclComm_t comm = join();
  int *in = values, *all = values + 10, *gathered = values + 20, *share = values + 30;
  for (int peer = 0; peer < ranks; ++peer) in[peer] = 10 * rank + peer;
  if (rank == 1) {
    CHECK(ncclGroupStart());
    for (int peer = 0; peer < ranks; ++peer) {
      CHECK(ncclSend(in + peer, 1, ncclInt32, peer, comm, stream));
      CHECK(ncclRecv(all + peer, 1, ncclInt32, peer, comm, stream));
    }
    CHECK(ncclGroupEnd());
    CHECK(ncclSend(in, 1, ncclInt32, 0, comm, stream));
    CHECK(ncclRecv(share, 1, ncclInt32, 2, comm, stream));
  } else {
    CHECK(ncclAlltoAll(in, all, 1, ncclInt32, comm, stream));
    CHECK(ncclGather(in, gathered, 1, ncclInt32, 0, comm, stream));
    CHECK(ncclScatter(in, share, 1, ncclInt32, 2, comm, stream));
  }
  CHECK(cudaStreamSynchronize(stream));
  for (int peer = 0; peer < ranks; ++peer) {
    EXPECT(all[peer], 10 * peer + rank);
    if (rank == 0) EXPECT(gathered[peer], 10 * peer);
  }
  EXPECT(*share, 20 + rank);
  EXPECT(ncclSend(in, 1, ncclInt32, rank, comm, stream), ncclInvalidUsage);
}

static void a_nonblocking_split_succeeds_though_a_rank_never_comes(void) {
  ncclComm_t parent = join_without_blocking(), child = parent;
  if (rank == 0) {
    CHECK(ncclCommSplit(parent, 0, 0, &child, NULL));
    usleep(kWhileUs);
    EXPECT(child, NULL);
    EXPECT(state_of(parent), ncclInProgress);
    CHECK(ncclCommAbort(parent));
  }
  meet();
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 0)
static void a_newcomer_may_grow_first(void) {
  ncclComm_t parent = NULL, grown = NULL;
  ncclUniqueId* id = &shared->ids[1];
  use_device(rank);
  if (rank < 2) CHECK(ncclCommInitRank(&parent, 2, shared->ids[0], rank));
  if (rank == 0) CHECK(ncclCommGetUniqueId(parent, id));
  meet();
  if (rank == 2) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    CHECK(ncclCommGrow(NULL, 3, id, 2, &grown, &config));
    usleep(kWhileUs);
    EXPECT(state_of(grown), ncclInProgress);
  }
  meet();
  if (rank < 2) {
    EXPECT(ncclCommGrow(parent, 3, NULL, rank, &grown, NULL), ncclInvalidArgument);
    CHECK(ncclCommGrow(parent, 3, rank == 0 ? id : NULL, -1, &grown, NULL));
  }
  settle(grown);
  EXPECT(sum(grown), rank == 2 ? ncclInProgress : ncclSuccess);
  settle(grown);
  EXPECT(result(), 6);
}
#endif

static void one_device_needs_a_host_id_per_rank(void) {
  ncclComm_t comm;
  use_device(0);
  EXPECT(try_join(&comm, 1), ncclInvalidUsage);
  EXPECT(strstr(ncclGetLastError(comm), "Duplicate GPU") != NULL, 1);
  CHECK(ncclCommAbort(comm));
  setenv("NCCL_HOSTID", rank ? "second" : "first", 1);
  CHECK(sum(join()));
  EXPECT(result(), 3);
}

static void visible_devices_keep_their_bus_ids(void) {
  setenv("CUDA_VISIBLE_DEVICES", rank ? "1" : "0", 1);
  use_device(0);
  CHECK(sum(join()));
  EXPECT(result(), 3);
}

int main(void) {
  RUN_RANKS(3, first_use_of_each_algorithm_blocks);
  RUN_RANKS(2, collectives_can_connect_at_init, "NCCL_RUNTIME_CONNECT=0");
  RUN_RANKS(2, first_use_of_each_direction_blocks);
  RUN_RANKS(2, opposite_first_uses_deadlock);
  RUN_RANKS(2, a_nonblocking_communicator_connects_in_the_background);
  RUN_RANKS(2, a_peer_that_is_gone_refuses_to_connect, "NCCL_SOCKET_RETRY_CNT=1");
  RUN_RANKS(2, only_a_small_send_ends_without_its_receive);
  RUN_RANKS(3, expanded_collectives_pair_with_sends_and_receives);
  RUN_RANKS(2, a_nonblocking_split_succeeds_though_a_rank_never_comes);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 0)
  RUN_RANKS(3, a_newcomer_may_grow_first);
#endif
  RUN_RANKS(2, one_device_needs_a_host_id_per_rank, "GPULESS_DEVICES=1");
  RUN_RANKS(2, visible_devices_keep_their_bus_ids);
  puts("all passed");
}
