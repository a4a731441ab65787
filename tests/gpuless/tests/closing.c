// Whom ncclCommFinalize, ncclCommDestroy and ncclCommAbort wait for.
#include "ranks.h"

#define OLD "GPULESS_NCCL_VERSION=22809"
#define NEW "GPULESS_NCCL_VERSION=23203"

static ncclComm_t comms[2];

static void destroy_waits(void) {
  ncclComm_t comm = join();
  EXPECT_WAIT_FOR_RANK_1(ncclCommDestroy(comm));
}

static void finalize_is_local_and_so_is_destroy_after_it(void) {
  ncclComm_t comm = join();
  EXPECT_NO_WAIT_FOR_RANK_1(ncclCommFinalize(comm));
  EXPECT_NO_WAIT_FOR_RANK_1(ncclCommDestroy(comm));
}

static void finalize_waits_and_destroy_is_then_local(void) {
  ncclComm_t comm = join();
  EXPECT_WAIT_FOR_RANK_1(ncclCommFinalize(comm));
  EXPECT_NO_WAIT_FOR_RANK_1(ncclCommDestroy(comm));
}

static void other_hosts_are_not_awaited(void) {
  setenv("NCCL_HOSTID", rank == 1 ? "second" : "first", 1);
  ncclComm_t comm = join();
  EXPECT_NO_WAIT_FOR_RANK_1(ncclCommDestroy(comm));
}

static int destroy_own_first(void) {
  return ncclCommDestroy(comms[rank]) || ncclCommDestroy(comms[1 - rank]);
}

static void opposite_orders_deadlock(void) {
  for (int i = 0; i < 2; ++i) comms[i] = join();
  EXPECT(is_blocked(start_call(destroy_own_first)), 1);
  meet();
}

static void a_group_ends_both_at_once(void) {
  for (int i = 0; i < 2; ++i) comms[i] = join();
  CHECK(ncclGroupStart());
  CHECK(destroy_own_first());
  CHECK(ncclGroupEnd());
}

static int destroy_first(void) { return ncclCommDestroy(comms[0]); }
static int abort_first(void) { return ncclCommAbort(comms[0]); }

static void an_exit_ends_the_wait(void) {
  comms[0] = join();
  Background* destroy = rank == 0 ? start_call(destroy_first) : NULL;
  if (destroy) EXPECT(is_blocked(destroy), 1);
  meet();
  if (destroy) CHECK(await_call(destroy));
}

static void an_earlier_abort_is_not_awaited(void) {
  comms[0] = join();
  if (rank == 1) CHECK(abort_first());
  meet();
  if (rank == 0) CHECK(destroy_first());
  meet();
}

static void abort_waits_for_a_kernel_that_has_not_started(void) {
  comms[0] = join();
  CHECK(sum(comms[0]));
  EXPECT(result(), 3);
  if (rank == 0) {
    hold_stream(stream);
    CHECK(sum(comms[0]));
    Background* abort = start_call(abort_first);
    EXPECT(is_blocked(abort), 1);
    release_stream();
    CHECK(await_call(abort));
  }
  meet();
}

static void abort_waits_for_a_graph(void) {
  cudaGraph_t graph;
  comms[0] = join();
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(sum(comms[0]));
  CHECK(cudaStreamEndCapture(stream, &graph));
  Background* abort = start_call(abort_first);
  EXPECT(is_blocked(abort), 1);
  CHECK(cudaGraphDestroy(graph));
  CHECK(await_call(abort));
}

static void one_thread_destroys_its_ranks_in_turn(void) {
  CHECK(ncclCommInitAll(comms, 2, NULL));
  for (int i = 0; i < 2; ++i) CHECK(ncclCommDestroy(comms[i]));
}

int main(void) {
  RUN_RANKS(3, destroy_waits, OLD);
  RUN_RANKS(3, destroy_waits, NEW);
  RUN_RANKS(3, finalize_is_local_and_so_is_destroy_after_it, OLD);
  RUN_RANKS(3, finalize_waits_and_destroy_is_then_local, NEW);
  RUN_RANKS(3, other_hosts_are_not_awaited, OLD);
  RUN_RANKS(3, other_hosts_are_not_awaited, NEW);
  RUN_RANKS(2, opposite_orders_deadlock, OLD);
  RUN_RANKS(2, opposite_orders_deadlock, NEW);
  RUN_RANKS(2, a_group_ends_both_at_once, OLD);
  RUN_RANKS(2, a_group_ends_both_at_once, NEW);
  RUN_RANKS(2, an_exit_ends_the_wait, OLD);
  RUN_RANKS(2, an_earlier_abort_is_not_awaited, OLD);
  RUN_RANKS(2, an_earlier_abort_is_not_awaited, NEW, "NCCL_SOCKET_RETRY_CNT=1");
  RUN_RANKS(2, abort_waits_for_a_kernel_that_has_not_started);
  RUN_RANKS(2, abort_waits_for_a_graph);
  RUN_RANKS(1, one_thread_destroys_its_ranks_in_turn, OLD);
  RUN_RANKS(1, one_thread_destroys_its_ranks_in_turn, NEW);
  puts("all passed");
}
