#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <zmq.hpp>

#include "proto/lockstep.pb.h"

namespace lockstep {

// A sender's end. It never blocks, and reconnects by itself.
class Uplink {
 public:
  // Throws InputError for a malformed address.
  Uplink(zmq::context_t& context, const std::string& address);

  // False if no collector is connected, or if it has stopped reading and the queue is full.
  bool Send(std::string_view batch);
  std::optional<pb::Command> Receive();
  // For zmq::poll.
  zmq::socket_t& socket() { return socket_; }

 private:
  zmq::socket_t socket_;
};

// The collector's end.
class Listener {
 public:
  struct Message {
    zmq::message_t peer;
    zmq::message_t batch;
  };

  // Throws InputError, with the fix, if the address is malformed or taken.
  Listener(zmq::context_t& context, const std::string& address);

  // With the port filled in, if the address left it open.
  std::string address() const { return socket_.get(zmq::sockopt::last_endpoint); }
  // Neither call blocks.
  bool Receive(Message& message);
  void Send(std::string_view peer, const pb::Command& command);
  zmq::socket_t& socket() { return socket_; }

 private:
  zmq::socket_t socket_;
};

}  // namespace lockstep
