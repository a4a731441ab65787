// Follows PYTEST_CURRENT_TEST. pytest changes it through setenv, so no call has to look at it.
#pragma once

#include "interpose/runtime/session.h"

namespace lockstep {

void PostInheritedTest(Session& session);

}  // namespace lockstep
