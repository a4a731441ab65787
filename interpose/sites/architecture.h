#pragma once

#include <cstdint>

namespace lockstep {

#ifdef __aarch64__

inline constexpr bool kIsArm = true;

// Code that is built for pointer authentication signs a return address, in its upper bits, before
// it saves it. This is XPACLRI, which does nothing on a processor without that feature.
inline uint64_t WithoutSignature(uint64_t return_address) {
  asm("mov x30, %0; hint 7; mov %0, x30" : "+r"(return_address) : : "x30");
  return return_address;
}

#else

inline constexpr bool kIsArm = false;

inline uint64_t WithoutSignature(uint64_t return_address) { return return_address; }

#endif

}  // namespace lockstep
