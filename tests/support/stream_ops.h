#pragma once

#include "tests/support/program.h"

// Shorthands for programs that use several streams, as PyTorch does.
namespace lockstep::testing {

inline constexpr uint32_t kMainStream = 1;
inline constexpr uint32_t kIllegalAddress = 700;
inline constexpr uint32_t kDeviceAssert = 710;
inline constexpr Micros kForever = 3600 * kSecond;

inline Op Kernel(Micros duration, uint32_t stream = kMainStream) {
  return {.type = Op::Type::kCompute, .duration = duration, .stream = stream};
}
inline Op FaultyKernel(uint32_t code) { return {.type = Op::Type::kCompute, .number = code}; }
inline Op HostPause(Micros duration) {
  return {.type = Op::Type::kSleep, .line = 95, .duration = duration};
}
inline Op WaitForStream(uint32_t stream, uint32_t awaited) {
  return {.type = Op::Type::kWaitForStream, .stream = stream, .awaited_stream = awaited};
}
inline Op SynchronizeStream(uint32_t stream = kMainStream) {
  return {.type = Op::Type::kSynchronize, .stream = stream};
}
inline Op SynchronizeDevice() { return SynchronizeStream(0); }

inline uint32_t StreamOfGroup(uint32_t group) { return kMainStream + 1 + group; }

// async_op=True: the call runs on its group's own stream, behind what the main stream holds now.
inline Program Async(Op call) {
  call.stream = StreamOfGroup(call.group);
  return {WaitForStream(call.stream, kMainStream), call};
}

// work.wait(): it holds up the main stream, and not the host.
inline Op WaitForGroup(uint32_t group) { return WaitForStream(kMainStream, StreamOfGroup(group)); }

inline Program operator+(Program program, const Program& rest) {
  program.insert(program.end(), rest.begin(), rest.end());
  return program;
}

inline Program AsyncThenWait(const Op& call) {
  return Async(call) + Program{WaitForGroup(call.group)};
}

}  // namespace lockstep::testing
