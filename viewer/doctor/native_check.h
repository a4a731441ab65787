#pragma once

#include <string>
#include <string_view>

#include "viewer/doctor/checkup.h"
#include "viewer/doctor/runner.h"
#include "viewer/doctor/target.h"

namespace lockstep::doctor {

// Whether it is a compiled program that calls NCCL or holds a copy of it.
bool UsesNccl(const std::string& path);

// Reads the program and asks the loader about it, since no self-test can stand in for it.
void CheckNative(const Target& target, const Runner& runner, Checkup& checkup);

}  // namespace lockstep::doctor
