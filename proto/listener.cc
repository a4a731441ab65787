#include "proto/listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <vector>
#include <zmq_addon.hpp>

namespace lockstep {
namespace {

constexpr int kQueuedMessages = 4;
constexpr int kListenBacklog = 4096;
constexpr int kLastAcknowledgementsMs = 200;
constexpr int kMaxRefusedInOneCall = 256;
// A host that has vanished must not keep its connection for ever.
constexpr int kProbeAfterIdleSeconds = 60;

// ZAP, in ZeroMQ's RFC 27.
void AnswerRequests(zmq::socket_t socket, const std::string& public_key) {
  constexpr size_t kRequestId = 1;
  constexpr size_t kClientKey = 6;
  for (std::vector<zmq::message_t> request;; request.clear()) {
    try {
      if (!zmq::recv_multipart(socket, std::back_inserter(request))) continue;
      const bool admitted =
          request.size() > kClientKey && request[kClientKey].to_string_view() == public_key;
      const auto empty = zmq::str_buffer("");
      zmq::send_multipart(
          socket,
          std::array{zmq::str_buffer("1.0"),
                     zmq::const_buffer(request[kRequestId].data(), request[kRequestId].size()),
                     admitted ? zmq::str_buffer("200") : zmq::str_buffer("400"), empty, empty,
                     empty});
    } catch (const zmq::error_t& error) {
      if (error.num() == ETERM) return;
    }
  }
}

// Without disturbing its owner: a socket of another type is refused before it is connected.
bool IsBeingListenedOn(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool is_live = connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
                       errno == EPROTOTYPE;
  close(probe);
  return is_live;
}

// ZeroMQ deletes whatever is at the path. That is right only for a socket that was left behind.
void CheckSocketPath(const std::string& address) {
  constexpr std::string_view kScheme = "ipc://";
  if (!address.starts_with(kScheme)) return;
  const std::string path = address.substr(kScheme.size());
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    throw InputError("cannot listen on " + address +
                     ": a file is there, and would be lost; give a path that is free");
  }
  if (IsBeingListenedOn(path)) {
    throw AddressTaken("cannot listen on " + address +
                       ": a program listens there; stop it, or give another path");
  }
}

}  // namespace

Listener::Authenticator::Authenticator(zmq::context_t& context, std::string public_key)
    : context_(context) {
  zmq::socket_t socket(context, zmq::socket_type::rep);
  socket.set(zmq::sockopt::linger, 0);
  socket.bind("inproc://zeromq.zap.01");
  thread_ = std::jthread(AnswerRequests, std::move(socket), std::move(public_key));
}

Listener::Authenticator::~Authenticator() { context_.shutdown(); }

Listener::Listener(const Endpoint& endpoint)
    : socket_(context_, zmq::socket_type::router), events_(context_, socket_, kHandshakeFailures) {
  socket_.set(zmq::sockopt::linger, kLastAcknowledgementsMs);
  socket_.set(zmq::sockopt::rcvhwm, kQueuedMessages);
  socket_.set(zmq::sockopt::backlog, kListenBacklog);
  socket_.set(zmq::sockopt::tcp_keepalive, 1);
  socket_.set(zmq::sockopt::tcp_keepalive_idle, kProbeAfterIdleSeconds);

  // Past this, ZeroMQ closes the connection without reading the message.
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(2 * kMaxMessageBytes));
  Listen(endpoint);
}

// Each address keeps the options that the socket had when it was bound.
void Listener::Listen(const Endpoint& endpoint) {
  CheckPort("listen on", endpoint.address);
  CheckSocketPath(endpoint.address);
  socket_.set(zmq::sockopt::ipv6, endpoint.address.starts_with("tcp://["));
  if (endpoint.key) {
    const CurveKeys keys(*endpoint.key);
    if (!authenticator_) authenticator_.emplace(context_, keys.published);
    socket_.set(zmq::sockopt::curve_secretkey, keys.secret);
  }
  socket_.set(zmq::sockopt::curve_server, endpoint.key.has_value());
  const mode_t mask = umask(S_IRWXG | S_IRWXO);  // For an ipc socket's file.
  try {
    socket_.bind(endpoint.address);
    umask(mask);
  } catch (const zmq::error_t& error) {
    umask(mask);
    RefuseAddress("listen on", endpoint.address, error);
  }
}

bool Listener::Receive(Message& message) {
  zmq::message_t frame;
  for (int refused = 0; refused < kMaxRefusedInOneCall; ++refused) {
    if (!socket_.recv(frame, zmq::recv_flags::dontwait)) break;
    message.peer = frame.to_string_view();
    size_t parts = 0;
    while (frame.more() && socket_.recv(frame, zmq::recv_flags::dontwait)) ++parts;
    if (frame.size() > kMaxMessageBytes) {
      ++refusals_.oversized;
    } else if (IsFlooding(message.peer, frame.size())) {
      ++refusals_.flooding;
    } else if (parts != 1 ||
               !message.upload.ParseFromArray(frame.data(), static_cast<int>(frame.size()))) {
      ++refusals_.malformed;
    } else {
      return true;
    }
  }
  return false;
}

bool Listener::IsFlooding(const std::string& peer, size_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (now - second_began_ >= std::chrono::seconds(1)) {
    second_began_ = now;
    usage_this_second_.clear();
  }
  Usage& usage = usage_this_second_[peer];
  usage.bytes += bytes;
  return ++usage.messages > kMaxMessagesPerSecond || usage.bytes > kMaxBytesPerSecond;
}

void Listener::Send(std::string_view peer, const pb::Download& download) {
  if (socket_.send(zmq::buffer(peer), zmq::send_flags::sndmore | zmq::send_flags::dontwait)) {
    socket_.send(zmq::buffer(download.SerializeAsString()), zmq::send_flags::dontwait);
  }
}

const Refusals& Listener::refusals() {
  while (events_.Next()) ++refusals_.wrong_key;
  return refusals_;
}

}  // namespace lockstep
