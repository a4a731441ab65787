#include "interpose/sites/native_paths.h"

#include <unwind.h>

#include <array>

namespace lockstep {
namespace {

// What the C++ runtime's unwinder finds, from one frame outwards.
struct UnwoundFrames {
  explicit UnwoundFrames(const WaitingFrame& start) : start(start) {
    _Unwind_Backtrace(Take, this);
  }

  static _Unwind_Reason_Code Take(_Unwind_Context* context, void* argument) {
    auto& self = *static_cast<UnwoundFrames*>(argument);
    const WaitingFrame frame{_Unwind_GetIP(context), _Unwind_GetCFA(context)};
    if (self.count > 0 ||
        (frame.address == self.start.address && frame.stack_pointer == self.start.stack_pointer)) {
      self.frames[self.count++] = frame;
    }
    return self.count == self.frames.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
  }

  const WaitingFrame start;
  std::array<WaitingFrame, kMaxNativeFrames> frames;
  size_t count = 0;
};

// Before anything is read by it.
bool Fits(const FrameRule& rule, const WaitingFrame& frame, const WaitingFrame& caller) {
  const auto is_in_frame = [&](int64_t offset) {
    return offset < 0 && caller.stack_pointer + offset >= frame.stack_pointer;
  };
  return frame.BaseFor(rule) + rule.frame_size == caller.stack_pointer &&
         is_in_frame(rule.return_offset) &&
         is_in_frame(int64_t{rule.return_offset} + rule.frame_pointer_offset);
}

}  // namespace

std::vector<PathStep> TracePath(WaitingFrame start) {
  const UnwoundFrames unwound(start);
  std::vector<PathStep> path;
  for (WaitingFrame frame = start;;) {
    PathStep& step = path.emplace_back(PathStep{frame.address});
    const size_t next = path.size();
    const FrameRule rule = frame.address == 0 || next == kMaxNativeFrames
                               ? FrameRule{.kind = FrameRule::Kind::kOutermost}
                               : RuleAt(frame.address);
    if (rule.leads_on()) {
      if (next >= unwound.count || !Fits(rule, frame, unwound.frames[next])) return path;
      frame.MoveToCaller(rule, frame.BaseFor(rule));
      if (frame.address != unwound.frames[next].address) return path;
    }
    step.rule = rule;
    if (!rule.leads_on()) return path;
  }
}

void NativePaths::Add(std::span<const PathStep> path) {
  if (is_full()) return;
  for (const PathStep* step = steps_.data(); !path.empty(); ++step, path = path.subspan(1)) {
    if (const uint64_t address = path.front().address; step->address != address) {
      const uint64_t key = BranchKey(step, address);
      step = BranchFrom(step, address);
      if (step == nullptr) {
        // In this order, since either may run out of memory.
        const size_t first = steps_.size();
        steps_.insert(steps_.end(), path.begin(), path.end());
        return branches_.Set(key, first);
      }
    }
    if (!step->rule.leads_on()) return;
  }
}

}  // namespace lockstep
