#pragma once

namespace lockstep::console {

// A key is its ASCII code, or one of these.
enum Key : int {
  kTab = '\t',
  kEnter = '\n',
  kEscape = 27,
  kUp = 256,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kBackspace,
  kOtherKey,
};

}  // namespace lockstep::console
