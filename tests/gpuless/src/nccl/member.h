// What each rank tells the others about itself, in their shared memory.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>

namespace gpuless {

struct Member {
  // Fills in the three fields below for the calling process.
  void identify(int device);
  // True once the rank has freed the communicator, or its process has ended.
  bool is_gone() const;

  size_t host_hash;
  int bus_id;
  pid_t process;

  std::atomic<unsigned> algorithms;  // A bit for each one that it has begun to connect.
  std::atomic<bool> finalizing;      // It has reached the barrier of ncclCommFinalize.
  std::atomic<bool> disconnected;    // It has closed its connections to the peers' proxies.
  std::atomic<bool> freed;
};

}  // namespace gpuless
