#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::attach {

// The names in Slurm's "gpu[01-03,07],login1". Empty if it is malformed, or has too many.
std::vector<std::string> ExpandHostList(std::string_view list);

}  // namespace lockstep::attach
