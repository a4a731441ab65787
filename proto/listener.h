#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <zmq.hpp>

#include "proto/key.h"
#include "proto/refusals.h"
#include "proto/sockets.h"
#include "proto/wire.pb.h"

namespace lockstep {

// The end that senders, relays and consoles connect to. No call blocks.
class Listener {
 public:
  struct Message {
    std::string peer;
    pb::Upload upload;
  };

  // What one connection may send in a second. A sender sends again what is refused.
  static constexpr size_t kMaxBytesPerSecond = size_t{32} << 20;
  static constexpr size_t kMaxMessagesPerSecond = 10'000;

  // Throws InputError, with the fix, if the address is malformed or taken.
  explicit Listener(const Endpoint& endpoint);
  // On one more address. All that have a key have the same one.
  void Listen(const Endpoint& endpoint);

  // The newest, with the port filled in if that was left open.
  std::string address() const { return socket_.get(zmq::sockopt::last_endpoint); }
  // False if nothing waits, or after a long run of refused messages.
  bool Receive(Message& message);
  void Send(std::string_view peer, const pb::Download& download);
  zmq::socket_t& socket() { return socket_; }
  const Refusals& refusals();

 private:
  struct Usage {
    size_t bytes = 0;
    size_t messages = 0;
  };

  // Answers ZeroMQ's question whether a peer's key is ours, on a thread of its own.
  class Authenticator {
   public:
    Authenticator(zmq::context_t& context, std::string public_key);
    Authenticator(const Authenticator&) = delete;
    ~Authenticator();

   private:
    zmq::context_t& context_;
    std::jthread thread_;
  };

  bool IsFlooding(const std::string& peer, size_t bytes);

  zmq::context_t context_;  // Its own, since a context has only one authenticator.
  std::optional<Authenticator> authenticator_;
  zmq::socket_t socket_;
  SocketEvents events_;
  Refusals refusals_;
  std::chrono::steady_clock::time_point second_began_;
  std::unordered_map<std::string, Usage> usage_this_second_;
};

}  // namespace lockstep
