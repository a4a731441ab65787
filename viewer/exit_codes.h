#pragma once

// Each command returns its exit code, and throws InputError for input that it cannot use.
namespace lockstep {

inline constexpr int kExitFault = 1;
inline constexpr int kExitUnusableInput = 2;
inline constexpr int kExitAborted = 86;

}  // namespace lockstep
