#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>
#include <optional>

namespace lockstep {

bool IsIgnoredSignal(int number);

// Turns signals into a readable descriptor. Make it before any thread starts.
class Signals {
 public:
  // Signals that are being ignored, as under nohup, stay so.
  Signals(std::initializer_list<int> numbers);
  explicit Signals(const sigset_t& watched);
  Signals(const Signals&) = delete;
  ~Signals();

  int descriptor() const { return descriptor_; }
  const sigset_t& original_mask() const { return original_mask_; }
  // Does not block.
  std::optional<signalfd_siginfo> Take() const;

 private:
  sigset_t original_mask_{};
  int descriptor_ = -1;
};

}  // namespace lockstep
