// Which variables a function's statements read and change, as far as its text shows.
#pragma once

#include "interpose/sender/python_source.h"

namespace lockstep {

struct Reads {
  std::vector<std::string_view> names;
  bool are_all = false;  // It calls nothing and looks into nothing.
};

// The plain variables in a condition, or in what a loop goes over.
Reads ReadsOf(const PythonStatement& header);

// The lines that may change `name` in the function of the statement at `target`. Nothing if none of
// its conditions or loops reads that variable.
std::optional<std::vector<uint32_t>> AssignmentsOfTested(
    const std::vector<PythonStatement>& statements, size_t target, std::string_view name);

// Whether the statement at `target` uses a tensor that was packed from all of the container `name`.
bool IsPackedInto(const std::vector<PythonStatement>& statements, size_t target,
                  std::string_view name);

}  // namespace lockstep
