#include "interpose/cuda/markers.h"

#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/background.h"
#include "interpose/runtime/local.h"

namespace lockstep {
namespace {

constexpr uint64_t kLongestWaitForPoll = 100 * kMillisecond;

struct AllMarkers {
  std::mutex mutex;
  std::vector<std::shared_ptr<Markers>> list;
  std::atomic<CUcontext> first_context = nullptr;
  std::atomic<bool> several_contexts = false;
  std::atomic<bool> exiting = false;

  std::vector<std::shared_ptr<Markers>> Copy() {
    const std::lock_guard lock(mutex);
    return list;
  }
};

class CurrentContext {
 public:
  CurrentContext(Session& session, CUcontext context)
      : driver_(*FindDriver(session)),
        pushed_(CheckCuda(session, "cuCtxPushCurrent", driver_.context_push(context))) {}
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    CUcontext popped;
    if (pushed_) driver_.context_pop(&popped);
  }
  explicit operator bool() const { return pushed_; }

 private:
  const Driver& driver_;
  const bool pushed_;
};

// Without this, a query would break another thread's graph capture.
class RelaxedCaptureMode {
 public:
  explicit RelaxedCaptureMode(Session& session)
      : driver_(*FindDriver(session)),
        set_(CheckCuda(session, "cuThreadExchangeStreamCaptureMode",
                       driver_.exchange_capture_mode(&mode_))) {}
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() {
    if (set_) driver_.exchange_capture_mode(&mode_);
  }
  explicit operator bool() const { return set_; }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool set_;
};

// Gives up if the background thread is stuck in the driver.
bool TakeForGood(std::atomic<bool>& busy) {
  const uint64_t deadline = NowNs() + kLongestWaitForPoll;
  const timespec pause = ToTimespec(kMillisecond / 10);
  while (busy.exchange(true)) {
    if (NowNs() > deadline) return false;
    nanosleep(&pause, nullptr);
  }
  return true;
}

}  // namespace

std::shared_ptr<Markers> Markers::Create(Session& session, uint32_t group, int device) {
  // Registered after the CUDA runtime's own handler, so it runs before that.
  static constinit std::atomic<bool> registered = false;
  if (!registered.exchange(true)) std::atexit(PollAtExit);

  auto markers = std::make_shared<Markers>(session, group, device);
  auto& all = ProcessLocal<AllMarkers>(session);
  const std::lock_guard lock(all.mutex);
  all.list.push_back(markers);
  return markers;
}

bool Markers::Record(CUstream stream, uint64_t call) {
  if (recording_.exchange(true, std::memory_order_acquire)) return false;
  const bool recorded = (context_ != nullptr || FindContext(stream)) && RecordNext(stream, call);
  recording_.store(false, std::memory_order_release);
  if (recorded) KeepPolling(session_, PollAll);
  return recorded;
}

bool Markers::FindContext(CUstream stream) {
  const Driver& driver = *FindDriver(session_);
  if (IsDefaultStream(stream)) {
    CUdevice current = -1;
    if (driver.context_get_device(&current) != CUDA_SUCCESS || current != device_) return false;
  }
  // A green context may be current on one thread only, so ours could not poll it.
  if (void* green = nullptr; driver.stream_get_green_context != nullptr &&
                             driver.stream_get_green_context(stream, &green) == CUDA_SUCCESS &&
                             green != nullptr) {
    return false;
  }
  CUcontext context = nullptr;
  if (!CheckCuda(session_, "cuStreamGetCtx", driver.stream_get_context(stream, &context))) {
    return false;
  }
  context_ = context;
  auto& all = ProcessLocal<AllMarkers>(session_);
  CUcontext first = nullptr;
  if (!all.first_context.compare_exchange_strong(first, context) && first != context) {
    all.several_contexts = true;
  }
  return true;
}

bool Markers::RecordNext(CUstream stream, uint64_t call) {
  const Driver& driver = *FindDriver(session_);
  const auto& all = ProcessLocal<AllMarkers>(session_);
  if (all.exiting) return false;
  if (spare_ == nullptr && reused_ < fired_) spare_ = markers_[reused_++ % kCapacity].event;
  if (recorded_ - reused_ == kCapacity) return false;

  // The current context matters only to a new event and to a default stream.
  const bool may_hurry = spare_ != nullptr && !(IsDefaultStream(stream) && all.several_contexts);
  if (!may_hurry || driver.event_record(spare_, stream) != CUDA_SUCCESS) {
    const CurrentContext current(session_, context_);
    if (!current) return false;
    if (spare_ == nullptr) {
      CUevent event = nullptr;
      const CUresult result = driver.event_create(&event, CU_EVENT_DISABLE_TIMING);
      if (!CheckCuda(session_, "cuEventCreate", result)) return false;
      spare_ = event;
    }
    if (!CheckCuda(session_, "cuEventRecord", driver.event_record(spare_, stream))) return false;
  }
  markers_[recorded_ % kCapacity] = {std::exchange(spare_, nullptr), call};
  ++recorded_;
  return true;
}

void Markers::Poll() {
  if (!outstanding()) return;
  const uint64_t end = recorded_;
  const RelaxedCaptureMode relaxed(session_);
  const CurrentContext current(session_, context_);
  if (!relaxed || !current) return SettleThrough(end - 1, Outcome::kUnobserved);

  // Usually the newest has fired, and one query settles them all.
  const Driver& driver = *FindDriver(session_);
  uint64_t low = fired_;
  uint64_t high = end;
  for (uint64_t probe = end - 1; low < high; probe = low + (high - low) / 2) {
    const CUresult result = driver.event_query(markers_[probe % kCapacity].event);
    if (result == CUDA_ERROR_NOT_READY) {
      high = probe;
    } else if (CheckCuda(session_, "cuEventQuery", result)) {
      low = probe + 1;
    } else {
      return SettleThrough(end - 1, Outcome::kUnobserved);
    }
  }
  if (low > fired_) SettleThrough(low - 1, Outcome::kFinished);
}

void Markers::SettleThrough(uint64_t marker, Outcome outcome) {
  session_.events().Write(
      GroupSettled{markers_[marker % kCapacity].call, NowNs(), outcome, group_});
  fired_ = marker + 1;
}

bool Markers::Stop() {
  auto& all = ProcessLocal<AllMarkers>(session_);
  {
    const std::lock_guard lock(all.mutex);
    std::erase_if(all.list, [this](const auto& markers) { return markers.get() == this; });
  }
  return !all.exiting && !recording_.exchange(true) && TakeForGood(polling_);
}

void Markers::Abandon() {
  if (Stop() && outstanding()) SettleThrough(recorded_ - 1, Outcome::kUnobserved);
}

void Markers::ReleaseOnCurrentDevice(Session& session) {
  for (const auto& markers : ProcessLocal<AllMarkers>(session).Copy()) {
    CUdevice current = -1;
    if (FindDriver(session)->context_get_device(&current) != CUDA_SUCCESS ||
        current == markers->device_ || markers->device_ < 0) {
      markers->Release();
    }
  }
}

void Markers::Release() {
  if (!Stop()) return;
  Poll();
  if (outstanding()) SettleThrough(recorded_ - 1, Outcome::kUnobserved);
  const Driver& driver = *FindDriver(session_);
  if (spare_ != nullptr) driver.event_destroy(spare_);
  while (reused_ < recorded_) driver.event_destroy(markers_[reused_++ % kCapacity].event);
}

bool Markers::PollAll(Session& session) {
  auto& all = ProcessLocal<AllMarkers>(session);
  const uint64_t started = NowNs();
  bool any_outstanding = false;
  for (const auto& markers : all.Copy()) {
    if (markers->outstanding() && !markers->polling_.exchange(true)) {
      markers->Poll();
      markers->polling_ = false;
    }
    any_outstanding = any_outstanding || markers->outstanding();
  }
  if (!all.exiting) session.shared().gpu_polled_ns = started;
  return any_outstanding;
}

// Events are leaked, and never queried again: the driver is about to shut down.
void Markers::PollAtExit() {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  auto& all = ProcessLocal<AllMarkers>(*session);
  all.exiting = true;
  for (const auto& markers : all.Copy()) {
    if (!TakeForGood(markers->polling_)) return;
    markers->Poll();
  }
}

}  // namespace lockstep
