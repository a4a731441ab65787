#include "collector/guard/hub.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <mutex>
#include <system_error>

#include "collector/guard/router.h"
#include "collector/guard/ticker.h"
#include "collector/guard/upstream.h"

namespace lockstep {
namespace {

constexpr int64_t kWhileConnectingMs = 10;
constexpr int kMemberBits = 32;
constexpr uint64_t kMemberMask = (uint64_t{1} << kMemberBits) - 1;

}  // namespace

class GuardHub::Loop {
 public:
  Loop(const std::string& path, bool strict) : strict_(strict) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(listener_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener_, SOMAXCONN) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot listen on " + path);
    }
  }

  void Run(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] { eventfd_write(wake_, 1); });
    try {
      while (!stop.stop_requested()) Turn();
    } catch (const std::exception&) {  // Each rank says that it goes on unguarded.
    }
    for (const auto& [number, rank] : ranks_) close(rank.socket);
    close(listener_);
  }

  ~Loop() { close(wake_); }

  void UseCollector(const Endpoint& collector) {
    const std::lock_guard lock(mutex_);
    named_collector_ = collector;
    eventfd_write(wake_, 1);
  }

 private:
  struct RankConnection {
    int socket = -1;
    std::string received;
    std::string unsent;
  };

  void Turn() {
    std::vector<zmq::pollitem_t> items{{nullptr, wake_, ZMQ_POLLIN, 0},
                                       {nullptr, listener_, ZMQ_POLLIN, 0}};
    for (const auto& [number, rank] : ranks_) {
      const int events = ZMQ_POLLIN | (rank.unsent.empty() ? 0 : ZMQ_POLLOUT);
      items.push_back({nullptr, rank.socket, static_cast<int16_t>(events), 0});
    }
    if (upstream_) items.push_back({upstream_->socket().handle(), 0, ZMQ_POLLIN, 0});
    const int64_t until_tick = ticker_.MillisecondsLeft();
    zmq_poll(
        items.data(), static_cast<int>(items.size()),
        upstream_ && upstream_->is_busy() ? std::min(until_tick, kWhileConnectingMs) : until_tick);

    size_t item = 2;
    for (auto rank = ranks_.begin(); rank != ranks_.end(); ++item) {
      const bool is_open = items[item].revents == 0 || Receive(rank->first, rank->second);
      rank = is_open ? std::next(rank) : Disconnect(rank);
    }
    if (items[0].revents != 0) TakeNamedCollector();
    if (items[1].revents != 0) Accept();
    if (upstream_)
      upstream_->Receive([this](const guard::Reply& reply) { router_.TakeFromUpstream(reply); });
    if (ticker_.HasTicked()) Tick();
    if (upstream_) upstream_->Flush();
    for (auto& [number, rank] : ranks_) Flush(rank);
  }

  void TakeNamedCollector() {
    eventfd_t ignored = 0;
    eventfd_read(wake_, &ignored);
    const std::lock_guard lock(mutex_);
    if (!named_collector_) return;
    collector_ = std::exchange(named_collector_, std::nullopt);
    Reconnect();
  }

  void Reconnect() {
    upstream_.emplace(context_, *collector_);
    router_.UseNewUpstream();
  }

  void Tick() {
    if (upstream_) upstream_->Tick();
    if (upstream_ && upstream_->is_lost()) Reconnect();
    router_.Tick(upstream_ && upstream_->is_connected());
  }

  void Accept() {
    const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket >= 0) {
      ranks_[++connections_].socket = socket;
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      throw std::system_error(errno, std::generic_category());
    }
  }

  // False once the connection has ended.
  bool Receive(uint64_t number, RankConnection& rank) {
    char buffer[65536];
    const ssize_t bytes = recv(rank.socket, buffer, sizeof buffer, 0);
    if (bytes <= 0) return bytes < 0 && errno == EAGAIN;
    rank.received.append(buffer, bytes);
    return guard::TakeFrames<guard::Request>(rank.received, [&](guard::Request&& request) {
      request.member = number << kMemberBits | (request.member & kMemberMask);
      if (auto* join = std::get_if<guard::Join>(&request.body)) join->strict = strict_;
      router_.Take(std::move(request));
    });
  }

  using RankConnections = std::map<uint64_t, RankConnection>;

  RankConnections::iterator Disconnect(RankConnections::iterator rank) {
    router_.Disconnect(rank->first << kMemberBits, rank->first << kMemberBits | kMemberMask);
    close(rank->second.socket);
    return ranks_.erase(rank);
  }

  void Queue(guard::Reply reply) {
    const auto rank = ranks_.find(reply.member >> kMemberBits);
    reply.member &= kMemberMask;
    if (rank != ranks_.end()) guard::AppendFrame(reply, rank->second.unsent);
  }

  static void Flush(RankConnection& rank) {
    if (rank.unsent.empty()) return;
    const ssize_t sent = send(rank.socket, rank.unsent.data(), rank.unsent.size(), MSG_NOSIGNAL);
    if (sent > 0) rank.unsent.erase(0, sent);
  }

  const bool strict_;
  const int listener_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int wake_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  RankConnections ranks_;
  uint64_t connections_ = 0;
  GuardTicker ticker_;
  zmq::context_t context_;
  std::optional<Endpoint> collector_;
  std::optional<GuardUpstream> upstream_;
  GuardRouter router_{[this](const guard::Reply& reply) { Queue(reply); },
                      [this](const guard::Request& request) { upstream_->Send(request); }};

  std::mutex mutex_;
  std::optional<Endpoint> named_collector_;
};

GuardHub::GuardHub(const std::string& socket_path, bool strict)
    : loop_(std::make_unique<Loop>(socket_path, strict)),
      thread_([this](const std::stop_token& stop) { loop_->Run(stop); }) {}

GuardHub::~GuardHub() = default;

void GuardHub::UseCollector(const Endpoint& collector) { loop_->UseCollector(collector); }

}  // namespace lockstep
