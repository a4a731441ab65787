#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector/session/signals.h"
#include "collector/supervisor/private_dir.h"

namespace lockstep::doctor {

struct Interrupted {
  int signal = 0;
};

struct Ran {
  std::optional<int> status;  // Unset if it ran out of time.
  std::vector<std::string> output;
};

std::vector<std::string> LastLines(const Ran& ran);

// Runs the doctor's helpers out of sight, and leaves no process or file of theirs behind.
class Runner {
 public:
  explicit Runner(std::chrono::seconds timeout) : timeout_(timeout) {}

  // Throws Interrupted.
  Ran Run(const std::vector<std::string>& command) const;
  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  const std::chrono::seconds timeout_;
  const Signals signals_{SIGCHLD, SIGINT, SIGTERM, SIGHUP};
  const PrivateDir folder_;
};

}  // namespace lockstep::doctor
