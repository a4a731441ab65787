#include "collector/guard/service.h"

#include "collector/guard/referee.h"
#include "collector/guard/ticker.h"

namespace lockstep {
namespace {

constexpr int kMessagesPerTurn = 256;

bool IsTcp(const std::string& address) { return address.starts_with("tcp://"); }

// Each message holds whole frames. They bypass the listener's limit on messages, which would drop
// some.
class NodeServer {
 public:
  explicit NodeServer(zmq::socket_t& socket) : socket_(socket) {}

  void Run(const std::stop_token& stop) {
    socket_.set(zmq::sockopt::router_mandatory, 1);
    while (!stop.stop_requested()) {
      zmq::pollitem_t readable{socket_.handle(), 0, ZMQ_POLLIN, 0};
      zmq_poll(&readable, 1, ticker_.MillisecondsLeft());
      for (int i = 0; i < kMessagesPerTurn && Receive(); ++i) {
      }
      if (ticker_.HasTicked()) {
        referee_.Tick();
        for (const auto& [number, node] : nodes_) Queue(number, {});
      }
      Flush();
    }
  }

 private:
  struct Node {
    std::string peer;
    std::string unsent;
  };

  bool Receive() {
    zmq::message_t part;
    if (!socket_.recv(part, zmq::recv_flags::dontwait)) return false;
    const auto [entry, is_new] = numbers_.try_emplace(part.to_string(), next_number_++);
    const uint64_t number = entry->second;
    if (is_new) nodes_[number].peer = entry->first;
    while (part.more() && socket_.recv(part, zmq::recv_flags::dontwait)) {
    }
    std::string frames = part.to_string();
    const auto take = [&](guard::Request&& request) { referee_.Take(number, std::move(request)); };
    if (!guard::TakeFrames<guard::Request>(frames, take)) Drop(number);
    return true;
  }

  void Queue(uint64_t number, const guard::Reply& reply) {
    const auto node = nodes_.find(number);
    if (node == nodes_.end()) return;
    if (node->second.unsent.empty()) due_.push_back(number);
    guard::AppendFrame(reply, node->second.unsent);
  }

  void Flush() {
    while (!due_.empty()) {
      for (const uint64_t number : std::exchange(due_, {})) {
        const auto node = nodes_.find(number);
        if (node != nodes_.end() && !Send(node->second)) Drop(number);
      }
    }
  }

  bool Send(Node& node) {
    const std::string frames = std::exchange(node.unsent, {});
    void* const socket = socket_.handle();
    return zmq_send(socket, node.peer.data(), node.peer.size(), ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0 &&
           zmq_send(socket, frames.data(), frames.size(), ZMQ_DONTWAIT) >= 0;
  }

  void Drop(uint64_t number) {
    numbers_.erase(nodes_.extract(number).mapped().peer);
    referee_.Disconnect(number);
  }

  zmq::socket_t& socket_;
  Referee referee_{[this](uint64_t number, const guard::Reply& reply) { Queue(number, reply); }};
  GuardTicker ticker_;
  std::map<std::string, uint64_t> numbers_;
  std::map<uint64_t, Node> nodes_;
  std::vector<uint64_t> due_;
  uint64_t next_number_ = 0;
};

}  // namespace

std::string GuardAddress(const std::string& collector, const std::string& suffix) {
  return (IsTcp(collector) ? collector.substr(0, collector.rfind(':') + 1) : collector) + suffix;
}

void GuardService::CollectorListensOn(const Endpoint& endpoint) {
  if (!endpoint_ || IsTcp(endpoint.address)) endpoint_ = endpoint;
}

void GuardService::Answer(const Listener::Message& request, Listener& collector) {
  if (request.upload.wants_guard() != guard::kVersion) return;
  if (!listener_) {
    const bool is_tcp = IsTcp(endpoint_->address);
    try {
      listener_ = std::make_unique<Listener>(
          Endpoint{GuardAddress(endpoint_->address, is_tcp ? "*" : ".guard"), endpoint_->key});
    } catch (const std::exception&) {
      return;
    }
    const std::string address = listener_->address();
    suffix_ = is_tcp ? address.substr(address.rfind(':') + 1) : ".guard";
    thread_ = std::jthread([this](const std::stop_token& stop) {
      try {
        NodeServer(listener_->socket()).Run(stop);
      } catch (const std::exception&) {  // The nodes hear no more, and their ranks say so.
      }
    });
  }
  pb::Download answer;
  answer.set_guard_suffix(suffix_);
  collector.Send(request.peer, answer);
}

}  // namespace lockstep
