#include "viewer/doctor/runner.h"

#include <poll.h>

#include <fstream>

#include "collector/supervisor/job.h"

namespace lockstep::doctor {

std::vector<std::string> LastLines(const Ran& ran) {
  constexpr size_t kLinesShown = 12;
  return {ran.output.end() - std::min(ran.output.size(), kLinesShown), ran.output.end()};
}

Ran Runner::Run(const std::vector<std::string>& command) const {
  constexpr int kPollMs = 100;
  constexpr std::chrono::seconds kGrace(7);
  const std::filesystem::path log = folder() / "output";
  std::vector<std::string> words{"sh", "-c", R"(exec "$@" </dev/null >"$0" 2>&1)", log};
  words.insert(words.end(), command.begin(), command.end());
  Job job(words, signals_.original_mask());

  int interruption = 0;
  const auto wait = [&](std::chrono::seconds patience, auto is_over) {
    const auto until = std::chrono::steady_clock::now() + patience;
    while (!is_over() && std::chrono::steady_clock::now() < until) {
      pollfd wake{signals_.descriptor(), POLLIN, 0};
      poll(&wake, 1, kPollMs);
      while (const auto info = signals_.Take()) {
        if (info->ssi_signo != SIGCHLD) interruption = static_cast<int>(info->ssi_signo);
      }
      job.Reap();
    }
  };
  wait(timeout_, [&] { return job.status() || interruption != 0; });
  Ran ran{job.status()};
  // Asked first, since a `lockstep run` that is killed leaves its folder behind.
  job.Signal(SIGTERM);
  wait(kGrace, [&] { return job.status().has_value(); });
  job.Kill();
  wait(kGrace, [&] { return !job.HasSenders(); });
  if (interruption != 0) throw Interrupted{interruption};
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) ran.output.push_back(line);
  return ran;
}

}  // namespace lockstep::doctor
