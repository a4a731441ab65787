#pragma once

#include <string_view>

namespace lockstep {

struct Attempt;
struct Round;

// Identity::source of a process that is known only from a dump. Its records end at a moment of
// their own, and do not say when that was.
inline constexpr std::string_view kDumpSource = "dump";
// One that lists just the calls that the device has not finished, as is written when a job is
// aborted.
inline constexpr std::string_view kAbortDumpSource = "dump of pending calls";

// Signature::reduction of a call that reduces in a way that was not recorded.
inline constexpr std::string_view kUnknownReduction = "unknown";

bool IsSnapshot(const Attempt& attempt);

// Stands in for WaitCheck, which needs to know how long a wait has lasted.
void CheckSnapshot(Round& round);

}  // namespace lockstep
