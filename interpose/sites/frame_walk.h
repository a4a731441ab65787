// Follows a thread's chain of Python frames. This loop is most of the cost of a capture.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "interpose/sites/python_objects.h"
#include "interpose/sites/stack.h"

namespace lockstep {

struct RawFrame {
  uintptr_t frame;
  Object code;
  uintptr_t position;  // As the frame holds it: see PythonLayout::frame_position.

  bool operator==(const RawFrame&) const = default;
};

// The frames of one stack, innermost first, without the middle of a deep one.
class RawStack {
 public:
  void Add(const RawFrame& frame) { Set(depth_++, frame); }

  // The same, for a loop that keeps the depth in a register.
  void Set(size_t depth, const RawFrame& frame) {
    if (depth < kMaxPythonFrames) [[likely]] {
      frames_[depth] = frame;
    } else {
      frames_[OuterSlot(depth)] = frame;
    }
  }
  void set_depth(size_t depth) { depth_ = depth; }

  // Call once, after the last Add.
  std::span<const RawFrame> Finish() {
    if (depth_ <= kMaxPythonFrames) return {frames_.data(), depth_};
    std::rotate(&frames_[kInnerPythonFrames], &frames_[OuterSlot(depth_)], frames_.end());
    return frames_;
  }

 private:
  static size_t OuterSlot(size_t depth) {
    return kInnerPythonFrames + (depth - kInnerPythonFrames) % kOuterPythonFrames;
  }

  size_t depth_ = 0;
  std::array<RawFrame, kMaxPythonFrames> frames_;  // Left unset: clearing it would double the cost.
};

inline uintptr_t TopFrame(const ObjectReader& reader, uintptr_t thread) {
  if (thread == 0) return 0;
  const PythonLayout& layout = reader.layout();
  const uintptr_t first = reader.memory().Get(thread + layout.thread_frame);
  if (first == 0 || layout.cframe_frame == PythonLayout::kAbsent) return first;
  return reader.memory().Get(first + layout.cframe_frame);
}

// Calls `visit` with each frame, innermost first, until it returns false. Returns whether the
// outermost frame was reached.
template <typename Visitor>
[[gnu::always_inline]] inline bool WalkFrames(const ObjectReader& reader, uintptr_t frame,
                                              Visitor visit) {
  // Owners from this one up mark the interpreter's own entry frames, which have no code.
  constexpr uint8_t kFirstInternalOwner = 3;
  constexpr int kMaxGuardedSteps = 8192;  // A running thread's chain may be read as a cycle.
  const Memory memory = reader.memory();
  const int previous = reader.layout().frame_previous;
  const int code = reader.layout().frame_code;
  const int position = reader.layout().frame_position;
  const int owner = reader.layout().frame_owner;
  const uintptr_t position_mask = reader.layout().minor >= 11 ? UINTPTR_MAX : UINT32_MAX;
  for (int steps = 0; frame != 0; frame = memory.Get(frame + previous)) {
    if (memory.guarded() && ++steps > kMaxGuardedSteps) return false;
    if (owner != PythonLayout::kAbsent &&
        memory.Get<uint8_t>(frame + owner) >= kFirstInternalOwner) {
      continue;
    }
    const RawFrame raw{frame, reader.Reference(frame + code),
                       memory.Get(frame + position) & position_mask};
    if (!visit(raw)) return false;
  }
  return true;
}

}  // namespace lockstep
