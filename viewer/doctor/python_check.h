#pragma once

#include "viewer/doctor/checkup.h"
#include "viewer/doctor/self_test.h"

namespace lockstep::doctor {

// Gives each thing that the self-test missed its cause and its fix.
void CheckPython(const SelfTest& test, Checkup& checkup);

}  // namespace lockstep::doctor
