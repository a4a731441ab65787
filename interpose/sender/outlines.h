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

// A bounded cache. What it returns lasts until the next call.
class PythonFiles {
 public:
  const std::vector<PythonStatement>& Of(const std::string& file);

 private:
  std::map<std::string, std::vector<PythonStatement>> files_;
};

}  // namespace lockstep
