// Finds the statements that decide whether a line of Python runs, for the schema's Outline.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpose/sender/python_source.h"
#include "interpose/sites/stack.h"
#include "proto/lockstep.pb.h"

namespace lockstep {

// Empty if there are too many, or if the source does not have the loops that the running code has.
std::optional<pb::Outline> OutlineOf(const std::vector<PythonStatement>& statements,
                                     const PythonFrame& frame);

// Reads each frame's file, with a bounded cache.
class Outlines {
 public:
  std::optional<pb::Outline> Of(const PythonFrame& frame);

 private:
  std::map<std::string, std::vector<PythonStatement>> files_;
};

}  // namespace lockstep
