#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "interpose/cuda/driver.h"

namespace lockstep {

// CUDA events that follow one communicator's launches. These run in order whatever their streams,
// so a marker that has fired settles every earlier call.
//
// One thread records and another polls, with no lock between them. Events are reused once they
// have fired, so the steady cost on the job's thread is one cuEventRecord.
class Markers {
 public:
  // The background thread polls it from now on.
  static std::shared_ptr<Markers> Create(Session& session, uint32_t group, int device);
  Markers(Session& session, uint32_t group, int device)
      : session_(session), group_(group), device_(device) {}

  // False if no marker will fire for this call.
  bool Record(CUstream stream, uint64_t call);

  // For when the communicator has gone, after which the job may reset the device.
  void Release();
  // The same without a CUDA call, which could block while another communicator's kernel is stuck.
  // The events are leaked.
  void Abandon();
  // Before a reset, which destroys the device's events.
  static void ReleaseOnCurrentDevice(Session& session);

 private:
  static constexpr uint64_t kCapacity = 1024;

  struct Marker {
    CUevent event;
    uint64_t call;
  };

  static bool PollAll(Session& session);
  static void PollAtExit();

  // True if no thread uses the events any more.
  bool Stop();
  bool FindContext(CUstream stream);
  bool RecordNext(CUstream stream, uint64_t call);
  bool outstanding() const { return fired_ < recorded_; }
  void Poll();
  void SettleThrough(uint64_t marker, Outcome outcome);

  Session& session_;
  const uint32_t group_;
  const int device_;
  CUcontext context_ = nullptr;
  CUevent spare_ = nullptr;
  std::atomic<bool> recording_ = false;
  std::atomic<bool> polling_ = false;

  // reused_ <= fired_ <= recorded_
  uint64_t reused_ = 0;
  std::atomic<uint64_t> fired_ = 0;
  std::atomic<uint64_t> recorded_ = 0;
  std::array<Marker, kCapacity> markers_;
};

}  // namespace lockstep
