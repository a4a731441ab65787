#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>

#include "proto/listener.h"
#include "proto/uplink.h"

namespace lockstep {

// Carries the batches of a node's senders to a collector over one connection, and its commands
// back. It may drop batches: the collector then asks their senders for them again.
class Relay {
 public:
  // Throws InputError if an address cannot be used.
  Relay(const std::string& local_address, const Endpoint& collector, bool wants_abort,
        std::function<void(const std::string&)> say);

  // Takes one turn. True, once, when the job is to be aborted.
  bool Step(int wake_descriptor);
  void NoteInterruption(uint32_t signal);
  // As the senders last named it, once.
  std::optional<pb::CollectorAddress> TakeCollectorAddress() {
    return std::exchange(named_collector_, std::nullopt);
  }
  bool MayYetDeliver() const { return refused_since_ && !complained_ && !aborted_; }
  // Says so if records have not reached the collector.
  void Conclude();

 private:
  using Clock = std::chrono::steady_clock;

  void Gather();
  void Forward();
  bool HoldsOnlyRepeats() const;
  bool PassOnCommands();
  void Broadcast(const pb::Download& download);
  void Complain();

  const bool wants_abort_;
  const std::function<void(const std::string&)> say_;
  Listener listener_;
  zmq::context_t context_;
  Uplink uplink_;
  std::map<std::string, Clock::time_point> senders_;  // When each was last heard.
  std::map<uint64_t, Clock::time_point> ended_;       // When the collector confirmed it.
  pb::Upload bundle_;
  size_t bundle_bytes_ = 0;
  std::optional<pb::CollectorAddress> named_collector_;
  std::optional<Clock::time_point> refused_since_;
  bool complained_ = false;
  bool aborted_ = false;
};

}  // namespace lockstep
