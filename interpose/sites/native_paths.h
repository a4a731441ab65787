// Recognises a native stack that has been seen before, without unwinding it.
//
// A return address decides where the next one lies. So if a stack agrees with a known one so far,
// the known one's rule gives the very word that an unwinder would read next. No other word is read,
// and what earlier calls have left on the stack cannot mislead.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "interpose/sites/frame_rule.h"
#include "interpose/sites/hash.h"
#include "interpose/sites/hash_index.h"
#include "interpose/sites/stack.h"

namespace lockstep {

// A frame of this thread that is waiting for a call to return.
struct WaitingFrame {
  // Above these, AArch64 may sign a return address.
  static constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;

  // The frame that called the function in which this is written. That must not be inlined.
  [[gnu::always_inline]] static WaitingFrame Caller() {
    return {reinterpret_cast<uintptr_t>(__builtin_return_address(0)) & kAddressBits,
            reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),
            *static_cast<const uintptr_t*>(__builtin_frame_address(0))};
  }

  uintptr_t BaseFor(const FrameRule& rule) const {
    return rule.kind == FrameRule::Kind::kFromStackPointer ? stack_pointer : frame_pointer;
  }

  void MoveToCaller(const FrameRule& rule, uintptr_t base) {
    stack_pointer = base + rule.frame_size;
    const uintptr_t slot = stack_pointer + rule.return_offset;
    address = *reinterpret_cast<const uint64_t*>(slot) & kAddressBits;
    if (rule.frame_pointer_offset != 0)
      frame_pointer = *reinterpret_cast<const uintptr_t*>(slot + rule.frame_pointer_offset);
  }

  uint64_t address;
  uintptr_t stack_pointer;
  uintptr_t frame_pointer;
};

struct PathStep {
  uint64_t address = 0;
  FrameRule rule;
  uint32_t site = 0;  // In the last step, which is the one that does not lead on.
};

// The path from `start` outwards, as far as the rules agree with the C++ runtime's unwinder. It is
// whole if the last step is kOutermost.
std::vector<PathStep> TracePath(WaitingFrame start);

// A tree of paths, innermost first. Each is stored from where it leaves the earlier ones.
class NativePaths {
 public:
  // Further paths are not kept.
  static constexpr size_t kMaxSteps = size_t{1} << 15;

  // The site in the last step of the path that this stack takes, if that has been added.
  std::optional<uint32_t> Find(WaitingFrame frame) const {
    for (const PathStep* step = steps_.data();; ++step) {
      if (step->address != frame.address) [[unlikely]] {
        step = BranchFrom(step, frame.address);
        if (step == nullptr) return std::nullopt;
      }
      // A branch of its own, so that the usual frame need not wait for the frame pointer's load.
      if (step->rule.kind == FrameRule::Kind::kFromStackPointer) [[likely]] {
        frame.MoveToCaller(step->rule, frame.stack_pointer);
      } else if (step->rule.leads_on()) {
        frame.MoveToCaller(step->rule, frame.frame_pointer);
      } else {
        return step->site;
      }
    }
  }

  bool is_full() const { return steps_.size() + kMaxNativeFrames > kMaxSteps; }
  void Add(std::span<const PathStep> path);

 private:
  uint64_t BranchKey(const PathStep* step, uint64_t address) const {
    return Mix(0, step - steps_.data(), address);
  }
  const PathStep* BranchFrom(const PathStep* step, uint64_t address) const {
    const uint32_t index = branches_.Find(BranchKey(step, address));
    return index != 0 && steps_[index].address == address ? &steps_[index] : nullptr;
  }

  std::vector<PathStep> steps_{{UINT64_MAX}};  // All paths branch from this.
  HashIndex branches_;
};

}  // namespace lockstep
