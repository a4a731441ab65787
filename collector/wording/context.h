#pragma once

#include "collector/wording/writer.h"

namespace lockstep {

// Adds the last trusted step, the test and the origin to a finding that is otherwise worded.
void WordContext(Writer& out, const Context& context);

}  // namespace lockstep
