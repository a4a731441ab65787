#pragma once

#include <functional>
#include <optional>

#include "proto/guard_messages.h"
#include "proto/uplink.h"

namespace lockstep {

// A node's connection to the referee beside its job's collector. Requests wait until it is made.
class GuardUpstream {
 public:
  GuardUpstream(zmq::context_t& context, Endpoint collector);

  zmq::socket_t& socket() { return (referee_ ? *referee_ : *collector_).socket(); }
  // Whether it needs its next Step soon, though nothing may arrive.
  bool is_busy() const { return !is_connected_ || !unsent_.empty(); }
  bool is_connected() const { return is_connected_; }
  // Requests may have been lost, so the connection must not be used again.
  bool is_lost() const { return is_lost_; }

  void Send(const guard::Request& request) { guard::AppendFrame(request, unsent_); }
  void Receive(const std::function<void(guard::Reply)>& take);
  void Flush();
  void Tick();

 private:
  void Connect();

  zmq::context_t& context_;
  const Endpoint endpoint_;
  std::optional<Uplink> collector_;  // Until it has said where the referee is.
  std::optional<Uplink> referee_;
  std::string unsent_;
  bool has_asked_ = false;
  bool is_connected_ = false;
  bool is_lost_ = false;
  uint32_t silent_ticks_ = 0;
};

}  // namespace lockstep
