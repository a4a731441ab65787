// Probes of how communicators are made and named.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness.h"

namespace probes {
namespace {

const Probe kOneSidedSetUp("one-sided-set-up", [] {
  // Looked up, since an older NCCL lacks it.
  using Signal = ncclResult_t (*)(int, int, int, unsigned, ncclComm_t, cudaStream_t);
  const auto signal = reinterpret_cast<Signal>(dlsym(RTLD_DEFAULT, "ncclSignal"));
  if (signal == nullptr) Conclude(Verdict::kCouldNotRun, "this NCCL has no ncclSignal");
  const ncclComm_t comm = NewCommunicator();
  const CUstream stream = NewStream();
  WarmUp(comm, stream);
  if (Rank() != 0) return;
  IfStuck(Verdict::kConfirmed, "ncclSignal blocks while the peer makes no call");
  if (const ncclResult_t result = signal(1, 0, 0, 0, comm, stream); result != ncclSuccess) {
    Conclude(Verdict::kCouldNotRun, "ncclSignal is refused here with " + std::to_string(result));
  }
  Conclude(Verdict::kRefuted, "ncclSignal returned though the peer made no call");
});

const Probe kFixedId("fixed-id", [] {
  setenv("NCCL_COMM_ID", (std::string("127.0.0.1:") + std::getenv("MASTER_PORT")).c_str(), 1);
  UseDevice();
  const ncclUniqueId first = SharedId();
  const ncclUniqueId second = SharedId();
  if (std::memcmp(&first, &second, sizeof first) != 0) ConfirmIf(false, "two ids differ");
  ncclComm_t comm = nullptr;
  CHECK(ncclCommInitRank(&comm, Ranks(), first, Rank()));
  Barrier();
  if (Rank() == Ranks() - 1) return;
  const ncclResult_t result = ncclCommInitRank(&comm, Ranks() - 1, second, Rank());
  ConfirmIf(result == ncclSuccess,
            "a smaller communicator with the same id returned " + std::to_string(result));
});

const Probe kSizeInsideGroup("size-inside-group", [] {
  UseDevice();
  const ncclUniqueId id = SharedId();
  if (Rank() != 1) return;
  ncclComm_t comm = nullptr;
  CHECK(ncclGroupStart());
  CHECK(ncclCommInitRank(&comm, Ranks(), id, Rank()));
  int size = -1;
  int rank = -1;
  const ncclResult_t asked_size = ncclCommCount(comm, &size);
  const ncclResult_t asked_rank = ncclCommUserRank(comm, &rank);
  char seen[128];
  std::snprintf(seen, sizeof seen, "rank 1 of 2 got size %d with result %d, rank %d with result %d",
                size, asked_size, rank, asked_rank);
  ConfirmIf(asked_size == ncclSuccess && asked_rank == ncclSuccess && size == 0 && rank == 0, seen);
});

const Probe kLateSplitHandle("late-split-handle", [] {
  const ncclComm_t parent = NewCommunicator(false);
  static ncclComm_t child = nullptr;
  const auto is_written = [] { return __atomic_load_n(&child, __ATOMIC_ACQUIRE) != nullptr; };
  if (Rank() == 1) Barrier();
  const ncclResult_t result = ncclCommSplit(parent, 0, Rank(), &child, nullptr);
  if (result != ncclInProgress) Check(result, "ncclCommSplit");
  if (Rank() == 1) return;
  if (is_written()) ConfirmIf(false, "the handle was there when the call returned");
  Barrier();
  IfStuck(Verdict::kRefuted, "the handle stays null while the job makes no call");
  while (!is_written()) Sleep(0.01);
  ConfirmIf(true, "the handle was null at the return, and was written with no further call");
});

std::vector<uint64_t> hashes;

const Probe kShrinkHash("shrink-hash", [] {
  // Makes NCCL look for ncclProfiler_v4 in this program.
  setenv("NCCL_PROFILER_PLUGIN", "STATIC_PLUGIN", 1);
  const ncclComm_t parent = NewCommunicator();
  if (hashes.empty()) Conclude(Verdict::kCouldNotRun, "NCCL did not load the profiler plug-in");
  int excluded = Ranks() - 1;
  if (Rank() == excluded) return;
  for (int shrinks = 0; shrinks < 2; ++shrinks) {
    ncclComm_t child = nullptr;
    CHECK(ncclCommShrink(parent, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT));
  }
  if (hashes.size() != 3) Conclude(Verdict::kCouldNotRun, "the plug-in missed a communicator");
  ConfirmIf(hashes[1] == hashes[2],
            "the hashes are " + std::to_string(hashes[1]) + " and " + std::to_string(hashes[2]));
});

const Probe kSharedGpuPace("shared-gpu-pace", [] {
  constexpr int kCalls = 50;
  const ncclComm_t comm = NewCommunicator();
  const CUstream stream = NewStream();
  const Buffer buffer(16, 0);
  WarmUp(comm, stream);
  const double began = Now();
  for (int call = 0; call < kCalls; ++call) Check(AllReduce(buffer, comm, stream), "AllReduce");
  CHECK(cuStreamSynchronize(stream));
  const double milliseconds = (Now() - began) * 1000 / kCalls;
  ConfirmIf(milliseconds > 0.5 && milliseconds < 100,
            "a small all-reduce takes " + std::to_string(milliseconds) + " ms");
});

}  // namespace

// Version 4 of NCCL's profiler interface, whose header no wheel carries. It asks for no events.
struct Profiler {
  const char* name = "probes";
  int (*init)(void**, int*, const char*, uint64_t) = [](void** context, int* wanted_events,
                                                        const char*, uint64_t hash) {
    *context = &hashes;
    *wanted_events = 0;
    hashes.push_back(hash);
    return 0;
  };
  int (*start_event)(void*, void**) = [](void*, void** handle) { return *handle = nullptr, 0; };
  int (*stop_event)() = [] { return 0; };
  int (*record_event_state)() = [] { return 0; };
  int (*finalize)() = [] { return 0; };
};

extern "C" {
Profiler ncclProfiler_v4;
}

}  // namespace probes
