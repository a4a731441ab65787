#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "interpose/cuda/driver.h"

namespace lockstep {

// CUDA events before and after one communicator's launches. These run in order whatever their
// streams, so an end marker that has fired settles every earlier call.
//
// One thread records and another polls, with no lock between them. Events are reused once they
// have fired, so the steady cost on the job's thread is two cuEventRecord.
class Markers {
 public:
  // One communicator's calls in a launch.
  struct Launch {
    uint64_t first_call = 0;
    uint64_t last_call = 0;
    uint32_t stream = 0;
    bool has_start = false;  // RecordStart has just succeeded for it.
  };

  // The polling thread looks at it from now on.
  static std::shared_ptr<Markers> Create(Session& session, uint32_t group, int device);
  Markers(Session& session, uint32_t group, int device)
      : session_(session), group_(group), device_(device) {}

  // The context that the communicator launches in. Null if markers cannot be used there.
  CUcontext ContextFor(CUstream stream);
  // False if the marker will not fire.
  bool RecordStart(CUstream stream);
  bool RecordEnd(CUstream stream, const Launch& launch);

  // For when the communicator has gone, after which the job may reset the device.
  void Release();
  // The same without a CUDA call, which could block while another communicator's kernel is stuck.
  // The events are leaked.
  void Abandon();
  // Before a reset, which destroys the device's events.
  static void ReleaseOnCurrentDevice(Session& session);

  // Fills `calls` with the newest unfinished call of each communicator there, and returns that
  // part.
  static std::span<uint64_t> UnfinishedIn(Session& session, CUcontext context,
                                          std::span<uint64_t> calls);
  static std::span<uint64_t> UnfinishedOn(Session& session, int device, std::span<uint64_t> calls);

 private:
  static constexpr uint64_t kCapacity = 1024;

  struct Events {
    CUevent start = nullptr;
    CUevent end = nullptr;
  };

  struct Marker {
    Events events;
    Launch launch;
    std::optional<bool> started;  // As last reported.
  };

  static bool PollAll(Session& session);
  static void PollAtExit();
  template <typename Predicate>
  static std::span<uint64_t> Unfinished(Session& session, std::span<uint64_t> calls,
                                        const Predicate& is_wanted);

  // True if nothing records any more, and the events are still usable.
  bool StopRecording();
  CUcontext FindContext(CUstream stream);
  bool RecordSpare(CUevent Events::*which, CUstream stream);
  bool outstanding() const { return fired_ < recorded_; }
  void Poll();
  void PollStarts(uint64_t end);
  bool HasReachedOldest();
  void SettleThrough(uint64_t marker, Outcome outcome);

  Session& session_;
  const uint32_t group_;
  const int device_;
  std::atomic<CUcontext> context_ = nullptr;
  Events spare_;
  std::atomic<bool> recording_ = false;
  std::atomic<bool> polling_ = false;
  std::atomic<uint64_t> newest_call_ = 0;
  std::atomic<bool> is_in_call_ = false;  // The GPU was seen to have reached an unfinished call.

  // reused_ <= fired_ <= recorded_
  uint64_t reused_ = 0;
  std::atomic<uint64_t> fired_ = 0;
  std::atomic<uint64_t> recorded_ = 0;
  std::array<Marker, kCapacity> markers_;
};

}  // namespace lockstep
