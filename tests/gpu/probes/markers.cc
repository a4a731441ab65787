// Probes of the CUDA events by which the shim sees a call start and finish.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "harness.h"

namespace probes {
namespace {

// As the shim asks: from a thread of its own, in a mode that spares the job's captures.
CUresult Query(CUevent event, CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED) {
  CUresult result = CUDA_ERROR_UNKNOWN;
  std::thread([&] {
    result = cuThreadExchangeStreamCaptureMode(&mode);
    if (result == CUDA_SUCCESS) result = cuCtxSetCurrent(PrimaryContext());
    if (result == CUDA_SUCCESS) result = cuEventQuery(event);
  }).join();
  return result;
}

bool Fires(CUevent event) {
  return Eventually([&] { return Query(event) == CUDA_SUCCESS; });
}

// Holds a stream up, as a long kernel would, until it is opened.
class Gate {
 public:
  Gate() {
    UseDevice();
    CHECK(cuMemHostAlloc(&word_, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP));
    Store(0);
  }
  void Hold(CUstream stream) const {
    CUdeviceptr address = 0;
    CHECK(cuMemHostGetDevicePointer(&address, word_, 0));
    CHECK(cuStreamWaitValue32(stream, address, 1, CU_STREAM_WAIT_VALUE_EQ));
  }
  void Open() const { Store(1); }

 private:
  void Store(uint32_t value) const {
    __atomic_store_n(static_cast<uint32_t*>(word_), value, __ATOMIC_SEQ_CST);
  }

  void* word_ = nullptr;
};

// An all-reduce that rank 1 joins only when rank 0 lets it.
class HeldCall {
 public:
  explicit HeldCall(CUstream on, bool blocking = true)
      : comm(NewCommunicator(blocking)), stream(on) {
    WarmUp(comm, stream);
    if (Rank() == 0) return;
    Barrier();
    CHECK(Settle(comm, Launch()));
    while (true) Sleep(1);
  }
  ncclResult_t Launch() const { return AllReduce(values_, comm, stream); }
  static void LetPeerJoin() { Barrier(); }

  const ncclComm_t comm;
  const CUstream stream;

 private:
  const Buffer values_;
};

[[noreturn]] void ConfirmIfFiresWithPeer(CUevent end) {
  if (Fires(end)) ConfirmIf(false, "the event fired before the peer had joined");
  HeldCall::LetPeerJoin();
  if (!Fires(end)) ConfirmIf(false, "the event is still pending after the peer has joined");
  ConfirmIf(true, "the event was pending until the peer joined");
}

void MarkEndOn(CUstream stream) {
  const HeldCall call(stream);
  CHECK(call.Launch());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  CUcontext context = nullptr;
  CHECK(cuStreamIsCapturing(stream, &status));
  CHECK(cuStreamGetCtx(stream, &context));
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) ConfirmIf(false, "the stream says it is capturing");
  if (context != PrimaryContext()) ConfirmIf(false, "the stream has another context");
  ConfirmIfFiresWithPeer(RecordEvent(stream));
}

const Probe kEndMarker("end-marker", [] { MarkEndOn(NewStream()); });
const Probe kEndOnLegacyStream("end-on-legacy-stream", [] { MarkEndOn(nullptr); });
const Probe kEndOnThreadStream("end-on-thread-stream", [] { MarkEndOn(CU_STREAM_PER_THREAD); });

const Probe kEndWhenNonblocking("end-when-nonblocking", [] {
  const HeldCall call(NewStream(), false);
  CHECK(Settle(call.comm, call.Launch()));
  ConfirmIfFiresWithPeer(RecordEvent(call.stream));
});

const Probe kEarlyWhenInProgress("early-when-in-progress", [] {
  // The first call must connect, so its kernel cannot be queued while the peer stays away.
  const ncclComm_t comm = NewCommunicator(false);
  const CUstream stream = NewStream();
  if (Rank() != 0) return;
  const ncclResult_t launch = AllReduce(Buffer(), comm, stream);
  if (launch != ncclInProgress) ConfirmIf(false, "the call returned " + std::to_string(launch));
  const bool is_early = Fires(RecordEvent(stream));
  ConfirmIf(is_early, is_early ? "the event fired with the peer away" : "the event is pending");
});

const Probe kStartMarker("start-marker", [] {
  const Gate gate;
  const HeldCall call(NewStream());
  gate.Hold(call.stream);
  const CUevent start = RecordEvent(call.stream);
  CHECK(call.Launch());
  const CUevent end = RecordEvent(call.stream);
  if (Fires(start)) ConfirmIf(false, "the start fired while earlier work held the stream");
  gate.Open();
  if (!Fires(start)) ConfirmIf(false, "the start is pending though the stream has reached it");
  if (Fires(end)) ConfirmIf(false, "the end fired before the peer had joined");
  ConfirmIf(true, "the start fired when the stream reached it, and the end stayed pending");
});

const Probe kUnrecordedEvent("unrecorded-event", [] {
  const CUresult result = Query(NewEvent());
  ConfirmIf(result == CUDA_SUCCESS, "the query returned " + std::to_string(result));
});

const Probe kEndAfterAbort("end-after-abort", [] {
  const HeldCall call(NewStream());
  CHECK(call.Launch());
  const CUevent end = RecordEvent(call.stream);
  IfStuck(Verdict::kRefuted, "ncclCommAbort does not return");
  CHECK(ncclCommAbort(call.comm));
  const bool has_fired = Fires(end);
  ConfirmIf(has_fired, has_fired ? "the event fired with the peer away" : "the event is pending");
});

// What ending a global capture returns, after another thread has queried a pending event.
CUresult CaptureDuringQuery(CUstreamCaptureMode mode_of_query) {
  const Gate gate;
  const CUstream held = NewStream();
  const CUstream capturing = NewStream();
  gate.Hold(held);
  const CUevent pending = RecordEvent(held);
  CHECK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  Log(("the query returned " + std::to_string(Query(pending, mode_of_query))).c_str());
  CUgraph graph = nullptr;
  const CUresult result = cuStreamEndCapture(capturing, &graph);
  gate.Open();
  return result;
}

const Probe kQueryDuringCapture("query-during-capture", [] {
  const CUresult relaxed = CaptureDuringQuery(CU_STREAM_CAPTURE_MODE_RELAXED);
  const CUresult global = CaptureDuringQuery(CU_STREAM_CAPTURE_MODE_GLOBAL);
  ConfirmIf(relaxed == CUDA_SUCCESS && global != CUDA_SUCCESS,
            "the capture ended with " + std::to_string(relaxed) + " after a relaxed query, and " +
                std::to_string(global) + " after a plain one");
});

const Probe kQueryAtExit("query-at-exit", [] {
  static CUevent event = nullptr;
  static CUresult early = CUDA_ERROR_UNKNOWN;
  // Handlers run in reverse, so this one comes after those of CUDA and NCCL.
  std::atexit([] {
    const CUresult late = cuEventQuery(event);
    const bool is_expected = late == CUDA_SUCCESS || late == CUDA_ERROR_DEINITIALIZED ||
                             late == CUDA_ERROR_CONTEXT_IS_DESTROYED;
    ConfirmIf(early == CUDA_SUCCESS && is_expected, "the query returned " + std::to_string(early) +
                                                        " before their handlers, and " +
                                                        std::to_string(late) + " after");
  });
  const CUstream stream = NewStream();
  WarmUp(NewCommunicator(), stream);
  event = RecordEvent(stream);
  CHECK(cuStreamSynchronize(stream));
  std::atexit([] { early = cuEventQuery(event); });
  std::exit(0);
});

// ---- Queries while the job waits in the driver -------------------------------------------------

void QueryWhileJobIsIn(bool should_block, CUresult (*wait)(CUstream, CUevent, CUdeviceptr)) {
  const Buffer spare(size_t{1} << 20);
  const HeldCall call(NewStream());
  CHECK(call.Launch());
  const CUevent end = RecordEvent(call.stream);
  std::atomic<bool> is_waiting = true;
  double longest = 0;
  std::thread poller([&] {
    for (; is_waiting; Sleep(0.01)) {
      const double began = Now();
      Query(end);
      longest = std::max(longest, Now() - began);
    }
  });
  std::thread([] {
    Sleep(HangSeconds());
    HeldCall::LetPeerJoin();
  }).detach();
  const double began = Now();
  CHECK(wait(call.stream, end, reinterpret_cast<CUdeviceptr>(spare.data())));
  const double waited = Now() - began;
  is_waiting = false;
  poller.join();
  if (waited < HangSeconds() / 2) Conclude(Verdict::kCouldNotRun, "the job's call did not wait");
  ConfirmIf((longest > waited / 2) == should_block, "the job waited " + std::to_string(waited) +
                                                        " s, and the longest query took " +
                                                        std::to_string(longest) + " s");
}

const Probe kQueryDuringFree("query-during-free", [] {
  QueryWhileJobIsIn(true, [](CUstream, CUevent, CUdeviceptr memory) { return cuMemFree(memory); });
});

const Probe kQueryDuringDeviceWait("query-during-device-wait", [] {
  QueryWhileJobIsIn(false, [](CUstream, CUevent, CUdeviceptr) { return cuCtxSynchronize(); });
});

const Probe kQueryDuringStreamWait("query-during-stream-wait", [] {
  QueryWhileJobIsIn(
      false, [](CUstream stream, CUevent, CUdeviceptr) { return cuStreamSynchronize(stream); });
});

const Probe kQueryDuringEventWait("query-during-event-wait", [] {
  QueryWhileJobIsIn(false,
                    [](CUstream, CUevent end, CUdeviceptr) { return cuEventSynchronize(end); });
});

// This is how PyTorch's item() and tolist() wait.
const Probe kQueryDuringCopy("query-during-copy", [] {
  QueryWhileJobIsIn(false, [](CUstream stream, CUevent, CUdeviceptr memory) {
    static float pageable = 0;
    return cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(&pageable), memory, sizeof pageable, stream);
  });
});

// ---- A fault in a kernel -----------------------------------------------------------------------

constexpr const char* kStrayStore = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry stray_store() {
  .reg .b64 address;
  .reg .b32 value;
  mov.u64 address, 16;
  mov.u32 value, 1;
  st.global.u32 [address], value;
  ret;
}
)";

const Probe kStickyError("sticky-error", [] {
  const Gate gate;
  const CUstream stream = NewStream();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CHECK(cuModuleLoadData(&module, kStrayStore));
  CHECK(cuModuleGetFunction(&kernel, module, "stray_store"));
  gate.Hold(stream);
  CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
  const CUevent end = RecordEvent(stream);
  gate.Open();
  CUresult first = CUDA_ERROR_NOT_READY;
  Eventually([&] { return (first = Query(end)) != CUDA_ERROR_NOT_READY; });
  const CUresult second = Query(end);
  ConfirmIf(first == CUDA_ERROR_ILLEGAL_ADDRESS && second == first,
            "two queries returned " + std::to_string(first) + " and " + std::to_string(second));
});

}  // namespace
}  // namespace probes
