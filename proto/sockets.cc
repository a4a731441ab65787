#include "proto/sockets.h"

#include <sodium.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <system_error>

namespace lockstep {

CurveKeys::CurveKeys(const Key& key) : secret(key.begin(), key.end()), published(key.size(), 0) {
  crypto_scalarmult_base(reinterpret_cast<uint8_t*>(published.data()), key.data());
}

SocketEvents::SocketEvents(zmq::context_t& context, zmq::socket_t& socket, int events)
    : watched_(socket), events_(context, zmq::socket_type::pair) {
  static std::atomic<uint64_t> serial = 0;
  const std::string address = "inproc://events-" + std::to_string(serial++);
  events_.set(zmq::sockopt::linger, 0);
  events_.set(zmq::sockopt::rcvhwm, 0);  // A full queue would block ZeroMQ's own thread.
  zmq_socket_monitor(socket.handle(), address.c_str(), events);
  events_.connect(address);
}

SocketEvents::~SocketEvents() { zmq_socket_monitor(watched_.handle(), nullptr, 0); }

std::optional<uint16_t> SocketEvents::Next() {
  zmq::message_t part;
  while (events_.recv(part, zmq::recv_flags::dontwait)) {
    if (!part.more()) continue;  // The event's address.
    uint16_t event = 0;
    std::memcpy(&event, part.data(), std::min(part.size(), sizeof event));
    return event;
  }
  return std::nullopt;
}

void CheckPort(const std::string& action, const std::string& address) {
  const size_t colon = address.rfind(':');
  if (!address.starts_with("tcp://") || colon == address.find(':')) return;
  const std::string_view text = std::string_view(address).substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (text == "*" || (error == std::errc() && end == text.end())) return;
  throw InputError("cannot " + action + " " + address +
                   ": a port is a number up to 65535; write it as tcp://HOST:PORT");
}

void RefuseAddress(const std::string& action, const std::string& address,
                   const zmq::error_t& error) {
  for (const int shortage : {EMFILE, ENFILE, ENOBUFS, ENOMEM, ENOSPC}) {
    if (error.num() == shortage)
      throw std::system_error(shortage, std::generic_category(),
                              "cannot " + action + " " + address);
  }
  std::string fix = "write it as tcp://HOST:PORT or ipc://PATH";
  if (error.num() == EADDRINUSE) {
    fix = "stop the program that holds it, or choose another port with --listen";
  } else if (error.num() == EADDRNOTAVAIL || error.num() == ENODEV) {
    fix = "use an IP address of this host, such as tcp://127.0.0.1:7400";
  } else if (error.num() == EACCES) {
    fix = "choose a port above 1023, or a path that you may write to";
  }
  const std::string message = "cannot " + action + " " + address + ": " + error.what() + "; " + fix;
  if (error.num() == EADDRINUSE) throw AddressTaken(message);
  throw InputError(message);
}

}  // namespace lockstep
