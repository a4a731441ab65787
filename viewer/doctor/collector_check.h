#pragma once

#include <string>

#include "viewer/doctor/checkup.h"

namespace lockstep::doctor {

// Puts a question to the collector at `address`. Without an address, checks the key alone.
void CheckCollector(const std::string& address, bool insecure, Checkup& checkup);

}  // namespace lockstep::doctor
