// Which group a new c10d backend belongs to.
#pragma once

#include <optional>

#include "interpose/ring/notes.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/session.h"
#include "interpose/torch/abi.h"

namespace lockstep {

// From the arguments of a backend's constructor.
note::Group MembershipOfBackend(Session& session, Backend backend, const Pointer* store, int rank,
                                int size, const Pointer* options);

// Lasts while a backend's split() runs, which makes the child before Python knows of it.
class SplitScope {
 public:
  // `ranks` are ranks in the parent.
  SplitScope(Session& session, const GroupLabel& parent, const Pointer* store,
             const Vector<int>* ranks, const Pointer* options);
  SplitScope(const SplitScope&) = delete;
  ~SplitScope() { current_ = outer_; }

  static const SplitScope* Current() { return current_; }
  const GroupLabel& label() const { return label_; }

 private:
  static inline LOCKSTEP_THREAD_LOCAL const SplitScope* current_ = nullptr;
  const SplitScope* const outer_;
  GroupLabel label_;
};

}  // namespace lockstep
