#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collector/model/units.h"

namespace lockstep {

struct Settings {
  Micros stall_after = 0;                  // A longer wait is an error. 0: unset.
  std::vector<std::string> ignored_sites;  // FILE:LINE, whose warnings and notes are left out.
  std::vector<std::string> idle_sites;     // FILE:LINE, where no wait counts towards `stall_after`.
};

}  // namespace lockstep
