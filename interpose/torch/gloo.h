// Gloo is recorded at PyTorch's backend: the library beneath has no call for each collective.
#pragma once

#include <memory>
#include <optional>

#include "interpose/runtime/thread.h"
#include "interpose/torch/gloo_guard.h"
#include "interpose/torch/request.h"

namespace lockstep {

// Lasts while one of the backend's methods runs. They call each other; only the outermost counts.
//
// A collective is entered when its work is queued, which is after its arguments were checked and
// before it can finish. Other calls are entered at once, since they can block.
class GlooCall {
 public:
  GlooCall(const void* backend, const Request& request);
  GlooCall(const GlooCall&) = delete;
  ~GlooCall();

  // The method returned, rather than threw.
  void Returned(const void* work);

  static bool UnderWay() { return outermost_ != nullptr; }
  static void OnEnqueue(const void* work);

 private:
  void Enter(const void* work);
  void AddWork(const void* work);

  static inline LOCKSTEP_THREAD_LOCAL GlooCall* outermost_ = nullptr;

  const void* backend_;
  const Request& request_;
  std::shared_ptr<Group> group_;  // Set in an outermost call that is recorded.
  int depth_ = 0;
  bool entered_ = false;
  bool returned_ = false;
  bool held_open_ = false;
  Call call_;
  std::span<const uint64_t> exchange_;
  std::optional<Waiting> waiting_;
  GuardedCall guarded_;
};

// Null for a backend that is not recorded.
std::shared_ptr<Group> FindGlooGroup(Session& session, const void* backend);

// Lasts while the constructor connects to the other members.
class GlooConstruction {
 public:
  GlooConstruction(const void* backend, const Pointer* store, int rank, int size,
                   const Pointer* options);
  GlooConstruction(const GlooConstruction&) = delete;
  ~GlooConstruction();

  void Connected();

 private:
  const void* backend_;
  std::shared_ptr<Group> group_;
  std::shared_ptr<GuardedMember> guard_;
};

void CloseGlooGroup(const void* backend);
// Sends the main thread's stack, whose values may say why the rank leaves its groups.
void NoteLeaving();

void SettleWork(const void* work, Outcome outcome);

// Lasts while a thread waits for a work, or for DDP's buckets.
class WorkWait {
 public:
  explicit WorkWait(const void* work);
  WorkWait();

 private:
  std::optional<Waiting> waiting_;
};

}  // namespace lockstep
