#pragma once

#include <cstdint>
#include <optional>

#include "interpose/ring/shared_memory.h"
#include "proto/lockstep.pb.h"

namespace lockstep {

// The sender's rank, as the kernel shows it.
class RankProcess {
 public:
  explicit RankProcess(SharedMemory& shared);

  pb::Process Describe() const;

  // Readable once the process has ended. -1 where the kernel has no pidfd.
  int fd() const { return pidfd_; }

  // Reads its state anew.
  void Look();
  bool stopped() const { return stopped_looks_ >= 2; }  // A tracer stops it briefly all the time.
  // Its end would show on fd(), and no other change waits to be confirmed by another look.
  bool IsSteady() const { return pidfd_ >= 0 && stopped_looks_ != 1 && shim_gone_ns_ == 0; }
  // Set once it has ended, or replaced its program.
  const std::optional<pb::End>& end() const { return end_; }

  void Signal(int number) const;

 private:
  struct Status {
    char state = 0;
    uint32_t parent = 0;
    bool exiting = false;
    uint32_t threads = 0;
    std::optional<int> wait_status;
  };

  static std::optional<Status> ReadStatus(int stat_fd);
  bool HasEnded(const std::optional<Status>& status) const;
  pb::End HowItEnded() const;

  SharedMemory& shared_;
  const int pidfd_;
  const int stat_fd_;  // It stays with this process, even if its pid is reused.
  int stopped_looks_ = 0;
  uint64_t shim_gone_ns_ = 0;
  std::optional<pb::End> end_;
};

}  // namespace lockstep
