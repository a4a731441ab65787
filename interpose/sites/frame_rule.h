// How to get from a native frame to its caller's, as the call frame information says.
#pragma once

#include <cstdint>

namespace lockstep {

struct FrameRule {
  enum class Kind : uint8_t {
    kFromStackPointer,
    kFromFramePointer,
    kOutermost,
    kOther,  // A signal's frame, a realigned one, or code without such information.
  };

  int32_t frame_size = 0;     // From the pointer that `kind` names to the caller's stack pointer.
  int32_t return_offset = 0;  // From there to the return address.
  // From the return address to the caller's frame pointer. 0 if that is still in its register.
  int16_t frame_pointer_offset = 0;
  Kind kind = Kind::kOther;

  bool leads_on() const { return kind <= Kind::kFromFramePointer; }
};

// For the frame that is waiting at this return address.
FrameRule RuleAt(uint64_t return_address);

}  // namespace lockstep
