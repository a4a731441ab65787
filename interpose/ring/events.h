// What the event ring carries: all that happens once or more per call.
//
// A call describes itself in full, so the shim keeps no table of kinds. Calls, and the Gloo work
// objects that carry them out, are named by number and address; the sender connects them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "interpose/ring/vocabulary.h"
#include "interpose/sites/call_site.h"

namespace lockstep {

enum class EventType : uint8_t {
  kEntered = 1,
  kCallSettled,
  kGroupSettled,
  kWorkAdded,
  kWorkSettled,
  kBackwardStarted,
  kSignalSent,
  kLaunchOrdered,
  kLaunchReached,
  kSampled,
};

inline constexpr uint64_t kNoCount = UINT64_MAX;
inline constexpr int32_t kNoRoot = -1;
inline constexpr uint8_t kNoShape = UINT8_MAX;
inline constexpr size_t kMaxDimensions = 8;
inline constexpr size_t kMaxExchangeMembers = 1024;

// What repeats from call to call. It has no padding, so the sender compares it as bytes.
struct CallFacts {
  uint64_t count = kNoCount;
  uint32_t group = 0;
  int32_t peer = 0;
  int32_t tag = 0;
  int32_t root = kNoRoot;
  uint32_t thread = 0;
  uint32_t stream = 0;
  uint32_t site = kNoSite;
  uint16_t exchange_members = 0;
  ChannelType channel = ChannelType::kCollective;
  Operation operation = Operation::kNone;
  Operation shown_as = Operation::kNone;
  Dtype dtype = Dtype::kNone;
  Reduction reduction = Reduction::kNone;
  Completion completion = Completion::kObserved;
  uint8_t dimensions = kNoShape;
  uint8_t label_count = 0;
  uint8_t text_mask = 0;
  bool in_backward : 1 = false;
  bool launched_with_previous : 1 = false;
  uint8_t unused : 6 = 0;
  uint8_t label_names[kMaxLabels] = {};
};
static_assert(sizeof(CallFacts) == 56);

// Followed by one word for each label, each dimension, each send count and each receive count.
// A graph launch has its fingerprint, its bytes and its ordinal in place of the counts.
struct Entered {
  static constexpr EventType kType = EventType::kEntered;
  uint64_t call = 0;
  uint64_t position = 0;
  uint64_t time_ns = 0;
  uint64_t work = 0;  // The call finishes with this work and those added later. 0 for none.
  CallFacts facts;
};

struct CallSettled {
  static constexpr EventType kType = EventType::kCallSettled;
  uint64_t call;
  uint64_t time_ns;
  Outcome outcome;
  uint32_t unused = 0;
};

// Settles the calls in this range that the group has launched on a stream.
struct GroupSettled {
  static constexpr EventType kType = EventType::kGroupSettled;
  uint64_t last_call;
  uint64_t time_ns;
  Outcome outcome;
  uint32_t group;
  uint64_t first_call = 0;
};

// Followed by the calls on other streams that a launch is ordered behind, finished or not. Here and
// below, `call` is the first that the launch has on one communicator.
struct LaunchOrdered {
  static constexpr EventType kType = EventType::kLaunchOrdered;
  uint64_t call;
};

struct LaunchReached {
  static constexpr EventType kType = EventType::kLaunchReached;
  uint64_t call;
  uint64_t started;  // 0 if its stream has not got there.
};

struct WorkAdded {
  static constexpr EventType kType = EventType::kWorkAdded;
  uint64_t call;
  uint64_t work;
};

struct WorkSettled {
  static constexpr EventType kType = EventType::kWorkSettled;
  uint64_t work;
  uint64_t time_ns;
  Outcome outcome;
  uint32_t unused = 0;
};

struct BackwardStarted {
  static constexpr EventType kType = EventType::kBackwardStarted;
  CapturedSite site;
};

enum class SampledActivity : uint32_t { kCode, kIdle, kGc, kDevice, kWaiting };

// What a thread has done since the sample before.
struct Sampled {
  static constexpr EventType kType = EventType::kSampled;
  uint32_t thread = 0;
  uint32_t stack = 0;  // A note::SampledStack's id, or 0.
  SampledActivity activity = SampledActivity::kCode;
  uint32_t time_us = 0;
  uint32_t starved_us = 0;
  uint32_t interval_us = 0;
};

// An event, not a note, because signal handlers call kill().
struct SignalSent {
  static constexpr EventType kType = EventType::kSignalSent;
  uint64_t time_ns;
  uint32_t pid;
  uint32_t signal;
};

}  // namespace lockstep
