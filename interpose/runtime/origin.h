// Whose call this is. During backward() the answer may lie on another thread.
#pragma once

#include <cstdint>

#include "interpose/runtime/session.h"
#include "interpose/sites/call_site.h"

namespace lockstep {

struct Origin {
  CapturedSite site;
  uint32_t thread = 0;
  bool in_backward = false;
};

Origin CaptureOrigin(Session& session);

// CaptureOrigin's `thread` alone.
uint32_t ActingThread(Session& session);

// The number of the first call that the backward() which this thread serves could have made, or 0.
uint64_t FirstCallOfBackward(Session& session);

// Lasts while a thread is inside backward(). A nested one changes nothing.
class BackwardScope {
 public:
  explicit BackwardScope(Session* session);
  BackwardScope(const BackwardScope&) = delete;
  ~BackwardScope();

 private:
  Session* session_ = nullptr;  // Set if this is the outermost.
};

// Lasts while a thread runs work that belongs to another thread's backward(), if there is one.
class HelperScope {
 public:
  HelperScope();
  HelperScope(const HelperScope&) = delete;
  ~HelperScope();
};

}  // namespace lockstep
