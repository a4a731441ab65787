#include "proto/uplink.h"

namespace lockstep {
namespace {

// A sender keeps its own copy of recent batches, so a long queue would only hold them twice.
constexpr int kQueuedUploads = 64;
constexpr int kMaxReconnectIntervalMs = 1000;
// TCP alone would retry into a partition for a quarter of an hour, at ever longer intervals.
constexpr int kGiveUpOnConnectionMs = 5000;
constexpr int kGiveUpOnConnectingMs = 2000;
constexpr std::chrono::seconds kRetryRefusedAfter{3};

}  // namespace

Uplink::Uplink(zmq::context_t& context, const Endpoint& endpoint)
    : address_(endpoint.address),
      socket_(context, zmq::socket_type::dealer),
      events_(context, socket_,
              ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED | kHandshakeFailures) {
  CheckPort("connect to", address_);
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::sndhwm, kQueuedUploads);
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(kMaxMessageBytes));
  socket_.set(zmq::sockopt::reconnect_ivl_max, kMaxReconnectIntervalMs);
  socket_.set(zmq::sockopt::tcp_maxrt, kGiveUpOnConnectionMs);
  socket_.set(zmq::sockopt::connect_timeout, kGiveUpOnConnectingMs);
  socket_.set(zmq::sockopt::ipv6, address_.starts_with("tcp://["));
  if (endpoint.key) {
    const CurveKeys keys(*endpoint.key);
    socket_.set(zmq::sockopt::curve_serverkey, keys.published);
    socket_.set(zmq::sockopt::curve_publickey, keys.published);
    socket_.set(zmq::sockopt::curve_secretkey, keys.secret);
  }
  try {
    socket_.connect(address_);
  } catch (const zmq::error_t& error) {
    RefuseAddress("connect to", address_, error);
  }
}

bool Uplink::Send(const pb::Upload& upload) {
  // ZMQ_IMMEDIATE would refuse this too, but it discards unread commands when a connection ends.
  if (state() != State::kConnected) {
    RetryIfRefused();
    return false;
  }
  zmq::message_t message(upload.ByteSizeLong());
  upload.SerializeWithCachedSizesToArray(message.data<uint8_t>());
  return socket_.send(message, zmq::send_flags::dontwait).has_value();
}

// ZeroMQ gives an address up after a failed handshake, but a collector may be restarted to mend
// that.
void Uplink::RetryIfRefused() {
  const auto now = std::chrono::steady_clock::now();
  if (state_ != State::kRefused || now - dialled_at_ < kRetryRefusedAfter) return;
  dialled_at_ = now;
  zmq_disconnect(socket_.handle(), address_.c_str());
  zmq_connect(socket_.handle(), address_.c_str());
}

std::optional<pb::Download> Uplink::Receive() {
  zmq::message_t message;
  while (socket_.recv(message, zmq::recv_flags::dontwait)) {
    pb::Download download;
    if (download.ParseFromArray(message.data(), static_cast<int>(message.size()))) return download;
  }
  return std::nullopt;
}

Uplink::State Uplink::state() {
  while (const std::optional<uint16_t> event = events_.Next()) {
    if (*event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      state_ = State::kConnected;
      ++connections_;
    } else if ((*event & kHandshakeFailures) != 0) {
      state_ = State::kRefused;
    } else if (state_ == State::kConnected) {
      state_ = State::kLost;
    }
  }
  return state_;
}

uint64_t Uplink::connections() {
  state();
  return connections_;
}

std::string Uplink::DescribeTrouble() {
  const std::string collector = "the collector at " + address_;
  switch (state()) {
    case State::kUnreached:
      return collector + " cannot be reached";
    case State::kConnected:
      return collector + " is not keeping up";
    case State::kLost:
      return collector + " was lost";
    case State::kRefused:
      return collector +
             " refused the key (both ends need the same LOCKSTEP_KEY or ~/.config/lockstep/key, "
             "or both --insecure)";
  }
  return collector;
}

}  // namespace lockstep
