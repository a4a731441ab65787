#include "proto/transport.h"

#include <cerrno>

#include "proto/format.h"

namespace lockstep {
namespace {

// A sender keeps its own copy of recent batches, so a long queue would only hold them twice.
constexpr int kQueuedBatches = 64;
constexpr int kMaxCommandBytes = 1024;
constexpr int kMaxReconnectIntervalMs = 1000;
constexpr int kListenBacklog = 4096;

[[noreturn]] void Refuse(const std::string& action, const std::string& address,
                         const zmq::error_t& error) {
  std::string fix = "write it as tcp://HOST:PORT or ipc://PATH";
  if (error.num() == EADDRINUSE) {
    fix = "stop the program that holds it, or choose another port with --listen";
  } else if (error.num() == EADDRNOTAVAIL || error.num() == ENODEV) {
    fix = "use an IP address of this host, such as tcp://127.0.0.1:7400";
  } else if (error.num() == EACCES) {
    fix = "choose a port above 1023, or a path that you may write to";
  }
  throw InputError("cannot " + action + " " + address + ": " + error.what() + "; " + fix);
}

}  // namespace

Uplink::Uplink(zmq::context_t& context, const std::string& address)
    : socket_(context, zmq::socket_type::dealer) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::immediate, true);
  socket_.set(zmq::sockopt::sndhwm, kQueuedBatches);
  socket_.set(zmq::sockopt::maxmsgsize, int64_t{kMaxCommandBytes});
  socket_.set(zmq::sockopt::reconnect_ivl_max, kMaxReconnectIntervalMs);
  try {
    socket_.connect(address);
  } catch (const zmq::error_t& error) {
    Refuse("connect to", address, error);
  }
}

bool Uplink::Send(std::string_view batch) {
  return socket_.send(zmq::buffer(batch), zmq::send_flags::dontwait).has_value();
}

std::optional<pb::Command> Uplink::Receive() {
  zmq::message_t message;
  while (socket_.recv(message, zmq::recv_flags::dontwait)) {
    pb::Command command;
    if (command.ParseFromArray(message.data(), static_cast<int>(message.size()))) return command;
  }
  return std::nullopt;
}

Listener::Listener(zmq::context_t& context, const std::string& address)
    : socket_(context, zmq::socket_type::router) {
  socket_.set(zmq::sockopt::linger, 200);  // For the last acknowledgements.
  socket_.set(zmq::sockopt::rcvhwm, kQueuedBatches);
  socket_.set(zmq::sockopt::backlog, kListenBacklog);
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(kMaxBatchBytes));
  try {
    socket_.bind(address);
  } catch (const zmq::error_t& error) {
    Refuse("listen on", address, error);
  }
}

bool Listener::Receive(Message& message) {
  while (socket_.recv(message.peer, zmq::recv_flags::dontwait)) {
    int parts = 0;
    for (bool more = message.peer.more(); more; more = message.batch.more()) {
      if (!socket_.recv(message.batch, zmq::recv_flags::dontwait)) return false;
      ++parts;
    }
    if (parts == 1) return true;
  }
  return false;
}

void Listener::Send(std::string_view peer, const pb::Command& command) {
  if (socket_.send(zmq::buffer(peer), zmq::send_flags::sndmore | zmq::send_flags::dontwait)) {
    socket_.send(zmq::buffer(command.SerializeAsString()), zmq::send_flags::dontwait);
  }
}

}  // namespace lockstep
