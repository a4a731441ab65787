#include "collector/supervisor/group_signal_detector.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <string>
#include <thread>
#include <utility>

namespace lockstep {
namespace {

uint64_t PendingSignals(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string word; status >> word && word != "ShdPnd:";) continue;
  uint64_t pending = 0;
  status >> std::hex >> pending;
  return pending;
}

}  // namespace

GroupSignalDetector::~GroupSignalDetector() { close(its_input_); }

// It blocks every signal, so each stays pending, and ends when its input does.
void GroupSignalDetector::Start() {
  pid_ = 0;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  std::string name = "cat";
  std::array<char*, 2> arguments{name.data()};
  std::array<char*, 1> environment{};
  posix_spawn(&pid_, "/bin/cat", &files, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[0]);
  if (its_input_ >= 0) close(its_input_);
  its_input_ = ends[1];
}

bool GroupSignalDetector::AlsoGot(int signal, std::chrono::steady_clock::time_point until) {
  const uint64_t bit = uint64_t{1} << (signal - 1);
  while ((unclaimed_ & bit) == 0) {
    if (const uint64_t pending = PendingSignals(pid_); (pending & bit) != 0) {
      unclaimed_ |= pending;
      Start();
    } else if (std::chrono::steady_clock::now() < until) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } else {
      break;
    }
  }
  return (std::exchange(unclaimed_, unclaimed_ & ~bit) & bit) != 0;
}

}  // namespace lockstep
