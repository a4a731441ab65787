// Google Benchmark timings of ncclAllReduce and of what it is compared with, all at one depth of
// stack. For the stand-in's null mode.
#include <benchmark/benchmark.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <execinfo.h>
#include <nccl.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

constexpr int kLayers = 22;  // With the benchmark library's frames and libc's, about 30.
constexpr int kBatch = 500;

ncclComm_t comm = nullptr;
cudaStream_t stream = nullptr;
float* data = nullptr;

void Check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call failed with %d\n", status);
  std::exit(1);
}

// Each layer is a function of its own, as in a real program, which an unwinder has to look up.
template <int kLeft>
[[gnu::noinline]] void Descend(benchmark::State& state, void (*measure)(benchmark::State&)) {
  if constexpr (kLeft == 0) {
    measure(state);
  } else {
    Descend<kLeft - 1>(state, measure);
  }
  benchmark::ClobberMemory();  // Prevents a tail call.
}

void AllReduceOn(cudaStream_t on, benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    Check(ncclAllReduce(data, data, 1, ncclFloat32, ncclSum, comm, on));
  }
  Check(cudaStreamSynchronize(on));
}

void AllReduce(benchmark::State& state) { AllReduceOn(stream, state); }

void AllReduceOnLegacyStream(benchmark::State& state) { AllReduceOn(nullptr, state); }

// As PyTorch makes an asynchronous call and waits for it.
void AllReduceOnSideStream(benchmark::State& state) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  for ([[maybe_unused]] auto iteration : state) {
    Check(cudaEventRecord(event, nullptr));
    Check(cudaStreamWaitEvent(stream, event, 0));
    Check(ncclAllReduce(data, data, 1, ncclFloat32, ncclSum, comm, stream));
    Check(cudaEventRecord(event, stream));
    Check(cudaStreamWaitEvent(nullptr, event, 0));
  }
  Check(cudaStreamSynchronize(stream));
  Check(cudaEventDestroy(event));
}

// The cheapest hooked call.
void FreeNothing(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) Check(cudaFree(nullptr));
}

void Backtrace(benchmark::State& state) {
  std::array<void*, 64> addresses;
  int frames = 0;
  for ([[maybe_unused]] auto iteration : state) {
    frames = backtrace(addresses.data(), addresses.size());
  }
  state.counters["frames"] = frames;
}

// The driver calls that lockstep makes for each launch.
void DriverCalls(benchmark::State& state) {
  std::array<CUevent, size_t{2} * kBatch> events;
  for (CUevent& event : events) Check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  for (CUevent event : events) Check(cuEventRecord(event, stream));
  const CUevent* next = events.data();
  for ([[maybe_unused]] auto iteration : state) {
    CUstreamCaptureStatus status;
    Check(cuStreamIsCapturing(stream, &status));
    Check(cuEventRecord(*next++, stream));
    Check(cuEventRecord(*next++, stream));
  }
  Check(cudaStreamSynchronize(stream));
  for (CUevent event : events) Check(cuEventDestroy(event));
}

void Register(const char* name, void (*measure)(benchmark::State&)) {
  // Unpaused, calls would outrun the polling of their events, and the rest would cost less.
  const auto pause = [](const benchmark::State&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  };
  benchmark::RegisterBenchmark(name, Descend<kLayers>, measure)
      ->Iterations(kBatch)
      ->Teardown(pause);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  ncclUniqueId id;
  Check(ncclGetUniqueId(&id));
  Check(cudaSetDevice(0));
  Check(cudaStreamCreate(&stream));
  Check(cudaMalloc(&data, sizeof *data));
  if (std::getenv("WITHOUT_COMMUNICATOR") == nullptr) Check(ncclCommInitRank(&comm, 2, id, 0));
  Register("all_reduce", AllReduce);
  Register("legacy_all_reduce", AllReduceOnLegacyStream);
  Register("side_all_reduce", AllReduceOnSideStream);
  Register("free_nothing", FreeNothing);
  Register("backtrace", Backtrace);
  Register("driver_calls", DriverCalls);
  benchmark::RunSpecifiedBenchmarks();
  Check(ncclCommDestroy(comm));
}
