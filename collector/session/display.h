#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/session/check_observer.h"

namespace lockstep {

// How a live collector reaches a person. The viewer provides it.
struct Display {
  using Observers = std::vector<std::unique_ptr<CheckObserver>>;

  // Prints one line, which may hold a job's own text, unescaped.
  std::function<void(const std::string& line)> say;
  // For a collector that has just started. Throws InputError if one cannot be set up.
  std::function<Observers(const LiveCollector& collector,
                          const std::optional<std::filesystem::path>& trace_dir)>
      make_observers;
};

}  // namespace lockstep
