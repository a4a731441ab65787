#include "interpose/cuda/markers.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/poller.h"

namespace lockstep {
namespace {

constexpr uint64_t kLongestWaitForPoll = 250 * kMillisecond;

struct AllMarkers {
  std::mutex mutex;
  std::vector<std::shared_ptr<Markers>> list;
  std::atomic<CUcontext> first_context = nullptr;
  std::atomic<bool> several_contexts = false;
  std::atomic<bool> exiting = false;
  std::atomic<bool> polled_for_the_last_time = false;

  std::vector<std::shared_ptr<Markers>> Copy() {
    const std::lock_guard lock(mutex);
    return list;
  }
};

class PushedContext {
 public:
  PushedContext(Session& session, CUcontext context, int device)
      : driver_(*FindDriver(session)),
        pushed_(CheckCuda(session, "cuCtxPushCurrent", driver_.context_push(context), device)) {}
  PushedContext(const PushedContext&) = delete;
  ~PushedContext() {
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
  RelaxedCaptureMode(Session& session, int device)
      : driver_(*FindDriver(session)),
        set_(CheckCuda(session, "cuThreadExchangeStreamCaptureMode",
                       driver_.exchange_capture_mode(&mode_), device)) {}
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

// Gives up if the polling thread is stuck in the driver.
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

[[gnu::hot]] CUcontext Markers::ContextFor(CUstream stream) {
  if (CUcontext known = context_) [[likely]] {
    return known;
  }
  CUcontext context = FindContext(stream);
  if (context == nullptr) return nullptr;
  auto& all = ProcessLocal<AllMarkers>(session_);
  CUcontext first = nullptr;
  if (!all.first_context.compare_exchange_strong(first, context) && first != context) {
    all.several_contexts = true;
  }
  return context_ = context;
}

[[gnu::cold, gnu::noinline]] CUcontext Markers::FindContext(CUstream stream) {
  // NCCL switches to its own device, and uses the default stream of that.
  if (IsDefaultStream(stream) && (device_ < 0 || CurrentDevice(session_) != device_)) {
    return ActivePrimaryContext(session_, device_);
  }
  // A green context may be current on one thread only, so ours could not poll it.
  const Driver& driver = *FindDriver(session_);
  if (void* green = nullptr; driver.stream_get_green_context != nullptr &&
                             driver.stream_get_green_context(stream, &green) == CUDA_SUCCESS &&
                             green != nullptr) {
    return nullptr;
  }
  CUcontext context = nullptr;
  const CUresult result = driver.stream_get_context(stream, &context);
  return CheckCuda(session_, "cuStreamGetCtx", result, device_) ? context : nullptr;
}

[[gnu::hot]] bool Markers::RecordStart(CUstream stream) {
  // Using the legacy stream would break a blocking stream's capture. NCCL refuses the call instead.
  if (CUstreamCaptureStatus status{};
      IsLegacyStream(stream) && FindDriver(session_)->stream_is_capturing(stream, &status) ==
                                    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return false;
  }
  if (recording_.exchange(true, std::memory_order_acquire)) return false;
  const bool recorded = RecordSpare(&Events::start, stream);
  recording_.store(false, std::memory_order_release);
  return recorded;
}

[[gnu::hot]] bool Markers::RecordEnd(CUstream stream, const Launch& launch) {
  if (recording_.exchange(true, std::memory_order_acquire)) return false;
  const bool recorded = RecordSpare(&Events::end, stream);
  if (recorded) {
    markers_[recorded_ % kCapacity] = {std::exchange(spare_, {}), launch};
    newest_call_.store(launch.last_call, std::memory_order_relaxed);
    ++recorded_;
  }
  recording_.store(false, std::memory_order_release);
  if (recorded) KeepPolling(session_, PollAll);
  return recorded;
}

[[gnu::hot]] bool Markers::RecordSpare(CUevent Events::*which, CUstream stream) {
  const Driver& driver = *FindDriver(session_);
  const auto& all = ProcessLocal<AllMarkers>(session_);
  if (all.exiting || ContextFor(stream) == nullptr) return false;
  if (spare_.start == nullptr && spare_.end == nullptr && reused_ < fired_) {
    spare_ = markers_[reused_++ % kCapacity].events;
  }
  if (recorded_ - reused_ == kCapacity) return false;

  // The current context matters only to a new event and to a default stream. CUDA refuses to record
  // an event on another context's stream.
  CUevent& event = spare_.*which;
  const bool may_hurry = event != nullptr && !(IsDefaultStream(stream) && all.several_contexts);
  if (may_hurry && driver.event_record(event, stream) == CUDA_SUCCESS) return true;
  const PushedContext pushed(session_, context_, device_);
  if (!pushed) return false;
  if (event == nullptr) {
    CUevent made = nullptr;
    const CUresult result = driver.event_create(&made, CU_EVENT_DISABLE_TIMING);
    if (!CheckCuda(session_, "cuEventCreate", result, device_)) return false;
    event = made;
  }
  return CheckCuda(session_, "cuEventRecord", driver.event_record(event, stream), device_);
}

void Markers::Poll() {
  if (!outstanding()) return;
  const uint64_t end = recorded_;
  const RelaxedCaptureMode relaxed(session_, device_);
  const PushedContext pushed(session_, context_, device_);
  if (!relaxed || !pushed) return SettleThrough(end - 1, Outcome::kUnobserved);

  // Usually the newest has fired, and one query settles them all.
  const Driver& driver = *FindDriver(session_);
  uint64_t low = fired_;
  uint64_t high = end;
  for (uint64_t probe = end - 1; low < high; probe = low + (high - low) / 2) {
    const CUresult result = driver.event_query(markers_[probe % kCapacity].events.end);
    if (result == CUDA_ERROR_NOT_READY) {
      high = probe;
    } else if (CheckCuda(session_, "cuEventQuery", result, device_)) {
      low = probe + 1;
    } else {
      return SettleThrough(end - 1, Outcome::kUnobserved);
    }
  }
  if (low > fired_) {
    SettleThrough(low - 1, Outcome::kFinished);
  } else {
    PollStarts(end);
  }
  is_in_call_ = low < end && HasReachedOldest();
}

// Errors are left to the next poll.
bool Markers::HasReachedOldest() {
  const Marker& oldest = markers_[fired_ % kCapacity];
  if (oldest.started) return *oldest.started;
  return oldest.launch.has_start &&
         FindDriver(session_)->event_query(oldest.events.start) == CUDA_SUCCESS;
}

// Only while the communicator stands still, and only for the first launch on each stream: the
// others there cannot have started.
void Markers::PollStarts(uint64_t end) {
  std::vector<uint32_t> busy_streams;
  for (uint64_t index = fired_; index < end; ++index) {
    Marker& marker = markers_[index % kCapacity];
    const bool is_first = std::ranges::count(busy_streams, marker.launch.stream) == 0;
    if (is_first) busy_streams.push_back(marker.launch.stream);
    if (!marker.launch.has_start || marker.started == true) continue;
    const CUresult result =
        is_first ? FindDriver(session_)->event_query(marker.events.start) : CUDA_ERROR_NOT_READY;
    if (result != CUDA_ERROR_NOT_READY && !CheckCuda(session_, "cuEventQuery", result, device_)) {
      return;
    }
    const bool started = result == CUDA_SUCCESS;
    if (std::exchange(marker.started, started) != started) {
      session_.events().Write(LaunchReached{marker.launch.first_call, started});
    }
  }
}

void Markers::SettleThrough(uint64_t marker, Outcome outcome) {
  session_.events().Write(
      GroupSettled{markers_[marker % kCapacity].launch.last_call, NowNs(), outcome, group_});
  fired_ = marker + 1;
}

bool Markers::StopRecording() {
  auto& all = ProcessLocal<AllMarkers>(session_);
  {
    const std::lock_guard lock(all.mutex);
    std::erase_if(all.list, [this](const auto& markers) { return markers.get() == this; });
  }
  return !all.exiting && !recording_.exchange(true);
}

void Markers::Abandon() {
  StopRecording();
  polling_ = true;
  if (!outstanding()) return;
  session_.events().Write(GroupSettled{newest_call_, NowNs(), Outcome::kUnobserved, group_});
}

void Markers::ReleaseOnCurrentDevice(Session& session) {
  const int current = CurrentDevice(session);
  for (const auto& markers : ProcessLocal<AllMarkers>(session).Copy()) {
    if (current < 0 || markers->device_ < 0 || current == markers->device_) markers->Release();
  }
  AwaitPoll(session);  // The one under way may still be looking at abandoned markers.
}

void Markers::Release() {
  if (!StopRecording() || !TakeForGood(polling_)) return Abandon();
  Poll();
  if (outstanding()) SettleThrough(recorded_ - 1, Outcome::kUnobserved);
  const auto destroy = [this](const Events& events) {
    for (CUevent event : {events.start, events.end}) {
      if (event != nullptr) FindDriver(session_)->event_destroy(event);
    }
  };
  destroy(spare_);
  while (reused_ < recorded_) destroy(markers_[reused_++ % kCapacity].events);
}

template <typename Predicate>
std::span<uint64_t> Markers::Unfinished(Session& session, std::span<uint64_t> calls,
                                        const Predicate& is_wanted) {
  auto& all = ProcessLocal<AllMarkers>(session);
  const std::lock_guard lock(all.mutex);
  size_t count = 0;
  for (const auto& markers : all.list) {
    if (count < calls.size() && markers->outstanding() && is_wanted(*markers)) {
      calls[count++] = markers->newest_call_;
    }
  }
  return calls.first(count);
}

std::span<uint64_t> Markers::UnfinishedIn(Session& session, CUcontext context,
                                          std::span<uint64_t> calls) {
  return Unfinished(session, calls,
                    [context](const Markers& markers) { return markers.context_ == context; });
}

std::span<uint64_t> Markers::UnfinishedOn(Session& session, int device, std::span<uint64_t> calls) {
  return Unfinished(session, calls, [device](const Markers& markers) {
    return device >= 0 && markers.device_ == device;
  });
}

bool Markers::PollAll(Session& session) {
  auto& all = ProcessLocal<AllMarkers>(session);
  const bool is_last = all.exiting;
  const uint64_t started = NowNs();
  const uint64_t calls = session.shared().calls;
  bool any_outstanding = false;
  bool any_queued = false;
  bool any_reached = false;
  for (const auto& markers : all.Copy()) {
    if (markers->outstanding() && !all.polled_for_the_last_time &&
        !markers->polling_.exchange(true)) {
      const uint64_t recorded = markers->recorded_;
      markers->Poll();
      markers->polling_ = false;
      any_queued |= markers->fired_ < recorded;
      any_reached |= markers->is_in_call_;
    }
    any_outstanding = any_outstanding || markers->outstanding();
  }
  session.shared().device_is_behind = any_queued && !any_reached;
  if (!any_outstanding) session.shared().device_finished_call = calls;
  if (!all.polled_for_the_last_time) session.shared().gpu_polled_ns = started;
  if (is_last) all.polled_for_the_last_time = true;
  return any_outstanding;
}

// Events are leaked, and never queried again: the driver is about to shut down.
void Markers::PollAtExit() {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  auto& all = ProcessLocal<AllMarkers>(*session);
  all.exiting = true;
  if (!session->shared().job_threads_gone) AwaitPoll(*session);
  all.polled_for_the_last_time = true;
}

}  // namespace lockstep
