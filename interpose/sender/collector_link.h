#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <zmq.hpp>

#include "interpose/sender/warnings.h"
#include "proto/batch_log.h"
#include "proto/folded_log.h"
#include "proto/uplink.h"

namespace lockstep {

// Sends a log to the collector as fast as it will take it, and again from where it asks.
class CollectorLink {
 public:
  struct Requests {
    bool stacks = false;
    bool end_process = false;
    bool report_now = false;
  };

  // Batches go out in copies of `envelope`. Throws InputError for a malformed address.
  CollectorLink(const Endpoint& endpoint, pb::Upload envelope, uint64_t process_id,
                Warnings& warnings);

  // Never blocks. Call it whenever fd() is readable, and after adding to the log.
  Requests Exchange(const BatchLog& log);
  int fd() { return uplink_.socket().get(zmq::sockopt::fd); }
  // Readable when connected() may have changed, until that is called.
  int connection_fd() const { return uplink_.state_fd(); }

  bool connected() { return uplink_.state() == Uplink::State::kConnected; }
  // The relay has said that it has no collector.
  bool cut_off() const { return cut_off_; }
  bool end_received() const { return end_received_; }
  // The least time between batches that the collector asks for.
  uint64_t pace_ns() const { return pace_ns_; }
  // A restarted collector that gets the last batch again asks for the rest.
  void RepeatLast(const BatchLog& log);
  // Says so if the collector cannot have all of the log.
  void WarnIfBehind(const BatchLog& log);
  void WarnIfUnconfirmed();

 private:
  void Obey(const pb::Command& command, const BatchLog& log, Requests& requests);
  void Rewind(uint64_t number, const BatchLog& log);
  void Send(const BatchLog& log);
  bool IsOutageKnown() const;

  const std::string address_;
  const pb::Upload envelope_;
  const uint64_t process_id_;
  Warnings& warnings_;
  zmq::context_t context_;
  Uplink uplink_;
  std::optional<FoldedLog> folded_;
  uint64_t connections_ = 0;
  bool cut_off_ = false;
  bool end_received_ = false;
  uint64_t pace_ns_ = 0;
  uint64_t next_ = 0;
  uint64_t refused_since_ns_ = 0;
  std::optional<uint64_t> rewound_to_;
  uint64_t rewound_until_ = 0;
  uint64_t rewind_served_ns_ = 0;
};

}  // namespace lockstep
