#pragma once

#include <utility>

#include "interpose/nccl/library.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/session.h"

namespace lockstep {

// One intercepted call, as the code that records it sees it.
class NcclHook {
 public:
  template <typename Function>
  NcclHook(Session& session, NcclLibrary& library, const Function& forward)
      : session(session),
        library(library),
        forward_(&forward),
        invoke_([](const void* function) { return (*static_cast<const Function*>(function))(); }) {}

  // Makes the real call, with its arguments untouched. Exactly once.
  ncclResult_t Forward() const { return invoke_(forward_); }

  Session& session;
  NcclLibrary& library;

 private:
  const void* forward_;
  ncclResult_t (*invoke_)(const void*);
};

// NCCL calls its own public functions. Those calls are not the job's, and stay in their copy.
class InsideNccl {
 public:
  explicit InsideNccl(NcclLibrary& library) : outer_(std::exchange(library_, &library)) {}
  InsideNccl(const InsideNccl&) = delete;
  ~InsideNccl() { library_ = outer_; }

  static NcclLibrary* library() { return library_; }

 private:
  static inline LOCKSTEP_THREAD_LOCAL NcclLibrary* library_ = nullptr;
  NcclLibrary* outer_;
};

// This thread's open ncclGroupStart calls. An end has been counted by the time it is recorded.
inline LOCKSTEP_THREAD_LOCAL int nccl_group_depth = 0;

inline bool IsAccepted(ncclResult_t result) {
  return result == ncclSuccess || result == ncclInProgress;
}

inline bool IsRejected(ncclResult_t result) {
  return result == ncclInvalidArgument || result == ncclInvalidUsage;
}

}  // namespace lockstep
