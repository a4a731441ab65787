#pragma once

#include "collector/guard/objection.h"

namespace lockstep {

// The text of the exception that each member gets: one line, without control characters.
std::string ExplainStop(const std::string& group, std::span<const StatedCall> calls,
                        const Objection& objection, bool breaks_group);

}  // namespace lockstep
