#pragma once

#include <string>

#include "viewer/doctor/checkup.h"

namespace lockstep::doctor {

// Says what `lockstep attach` would see here. The version is empty without PyTorch.
void CheckAttach(const std::string& torch_version, Checkup& checkup);

}  // namespace lockstep::doctor
