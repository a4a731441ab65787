#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <zmq.hpp>

#include "proto/format.h"
#include "proto/key.h"

// What the two ends of a connection share.
namespace lockstep {

// Room for the largest batch beside a bundle of others.
inline constexpr size_t kMaxMessageBytes = kMaxBatchBytes + (size_t{2} << 20);

// Both ends hold the same CURVE key pair, so each proves to the other that it has the secret.
struct CurveKeys {
  explicit CurveKeys(const Key& key);
  std::string secret;
  std::string published;
};

// The connections that a socket makes and loses. Must be destroyed before that socket.
class SocketEvents {
 public:
  SocketEvents(zmq::context_t& context, zmq::socket_t& socket, int events);
  SocketEvents(const SocketEvents&) = delete;
  ~SocketEvents();

  // A ZMQ_EVENT_ value. It does not block.
  std::optional<uint16_t> Next();
  int fd() const { return events_.get(zmq::sockopt::fd); }

 private:
  zmq::socket_t& watched_;
  zmq::socket_t events_;
};

// `lockstep run` makes this file beside its socket while its collector is out of action. It has
// said so then, and the senders need not.
inline std::string OutageFileOf(const std::string& ipc_address) {
  return ipc_address.substr(std::string_view("ipc://").size()) + ".out-of-action";
}

inline constexpr int kHandshakeFailures = ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                                          ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                                          ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;

// `action` is "connect to" or "listen on". ZeroMQ would take a port of 70000 for 4464.
void CheckPort(const std::string& action, const std::string& address);
// Throws InputError if the address is at fault, and std::system_error if the machine is.
[[noreturn]] void RefuseAddress(const std::string& action, const std::string& address,
                                const zmq::error_t& error);

}  // namespace lockstep
