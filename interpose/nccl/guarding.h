// --guard for NCCL. The launching thread is held before NCCL gets the call, or the group's end.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "interpose/guard/member.h"
#include "interpose/nccl/guard_errors.h"
#include "interpose/nccl/library.h"

namespace lockstep {

struct PendingCall;

class CommunicatorGuard {
 public:
  // Null for a communicator that is not guarded.
  static std::shared_ptr<CommunicatorGuard> Join(Group& group, NcclLibrary& library);

  CommunicatorGuard(Group& group, NcclLibrary& library, std::shared_ptr<GuardedMember> member);

  // It has made a collective that the guard did not hear of, or failed to make one that it did.
  void NoteUnstated() { ++unstated_; }
  // To what ncclCommGetAsyncError has said.
  void AddError(ncclResult_t& state);
  // Before the handle is given up.
  void Close();

 private:
  friend class GuardedLaunch;

  void Recall(const std::string& explanation);
  void AwaitLaunches(int most_milliseconds) const;

  Session& session_;
  NcclLibrary& library_;
  const uint32_t group_;
  const std::shared_ptr<GuardedMember> member_;
  std::atomic<uint64_t> messages_ = 0;
  std::atomic<uint64_t> unstated_ = 0;
  std::atomic<ncclComm_t> handle_ = nullptr;
  std::atomic<bool> has_framework_ = false;
  std::atomic<int> launches_under_way_ = 0;

  std::mutex closing_;
  bool is_closed_ = false;
  std::string explanation_;  // Set before the two below.
  std::atomic<bool> is_recalled_ = false;
  std::atomic<bool> reports_error_ = false;
};

// The calls that one thread launches together. They have been entered.
class GuardedLaunch {
 public:
  GuardedLaunch(Session& session, std::span<const PendingCall> calls);
  GuardedLaunch(const GuardedLaunch&) = delete;
  ~GuardedLaunch();

  // Whether they may be launched.
  bool Hold();
  // Makes the end of the open group discard it.
  void SpoilGroup();
  // Takes NCCL's result, and gives the job's.
  ncclResult_t End(ncclResult_t result);

 private:
  // Those on one communicator.
  struct Part {
    std::shared_ptr<CommunicatorGuard> guard;
    std::vector<const PendingCall*> calls;
    std::vector<std::shared_ptr<Ticket>> tickets;
    bool has_rooted_exchange = false;
  };

  void Add(const PendingCall& pending);
  static void State(Part& part);

  Session& session_;
  std::vector<Part> parts_;
  const PendingCall* refused_ = nullptr;
};

}  // namespace lockstep
