#pragma once

#include <optional>
#include <string>

#include "interpose/attach/target.h"
#include "interpose/attach/torch_groups.h"

namespace lockstep::attach {

// What a process is in its job, as far as its own memory says.
struct Identity {
  static Identity Of(const Target& target);

  std::optional<Place> place() const { return joined ? joined : launched; }
  std::string Variable(std::string_view name) const;

  Variables variables;
  std::optional<Place> joined;      // By its framework's word.
  std::optional<Place> launched;    // By its launcher's.
  bool communicates = false;        // It has loaded a library for that.
  std::string job;                  // Equal on all hosts, or empty.
  std::vector<std::string> unseen;  // In the words of the schema's Unseen.
};

}  // namespace lockstep::attach
