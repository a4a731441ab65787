// Threads that wait in the driver for the device, and the queries that they hold up.
#pragma once

namespace gpuless {

// Lives for as long as its thread waits in a synchronisation, a blocking copy or a free.
class HostWait {
 public:
  HostWait();
  ~HostWait();
  HostWait(const HostWait&) = delete;
  HostWait& operator=(const HostWait&) = delete;
};

// With GPULESS_BLOCKING_QUERY, returns once there has been a moment with no HostWait.
void wait_for_host_waits();

}  // namespace gpuless
