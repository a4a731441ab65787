#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace lockstep {

// Shows how far long work has got, on stderr if that is a terminal, and leaves no line behind.
class Progress {
 public:
  Progress(std::string activity, uint64_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  void Advance(uint64_t amount);

 private:
  const std::string activity_;
  const uint64_t total_;
  const bool on_terminal_;
  uint64_t done_ = 0;
  bool shown_ = false;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace lockstep
