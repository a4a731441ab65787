#pragma once

#include "interpose/sender/python_source.h"

namespace lockstep {

// If the statement at `target` makes a call with async_op=True: a later statement of its function
// that surely reads or writes the call's tensor, with nothing in between that may wait for it.
std::optional<size_t> FindUnawaitedUse(const std::vector<PythonStatement>& statements,
                                       size_t target);

}  // namespace lockstep
