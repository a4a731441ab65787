#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <zmq.hpp>

#include "proto/key.h"
#include "proto/sockets.h"
#include "proto/wire.pb.h"

namespace lockstep {

// A connection to a collector. It never blocks, and reconnects by itself.
class Uplink {
 public:
  enum class State { kUnreached, kConnected, kLost, kRefused };

  // Throws InputError for a malformed address.
  Uplink(zmq::context_t& context, const Endpoint& endpoint);

  // False if no collector is connected, or if it has stopped reading and the queue is full.
  bool Send(const pb::Upload& upload);
  std::optional<pb::Download> Receive();
  // For zmq::poll.
  zmq::socket_t& socket() { return socket_; }

  State state();
  // Readable when state() may have changed, until that is called.
  int state_fd() const { return events_.fd(); }
  // Rises with each new connection, which may be to a collector that has heard nothing yet.
  uint64_t connections();
  // Why a Send fails: "the collector at ADDRESS cannot be reached".
  std::string DescribeTrouble();

 private:
  void RetryIfRefused();

  const std::string address_;
  zmq::socket_t socket_;
  SocketEvents events_;
  State state_ = State::kUnreached;
  uint64_t connections_ = 0;
  std::chrono::steady_clock::time_point dialled_at_ = std::chrono::steady_clock::now();
};

}  // namespace lockstep
