#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "proto/console.pb.h"
#include "proto/uplink.h"

namespace lockstep::console {

namespace wire = pb::console;

// Asks a live collector again and again, and never has many queries on their way.
class Link {
 public:
  explicit Link(const Endpoint& endpoint)
      : address_(endpoint.address), uplink_(context_, endpoint) {}

  // Sends the query if it is a new one or is due. Returns the newest answer that has come, if any.
  std::optional<wire::Answer> Exchange(const wire::Query& query);

  const std::string& address() const { return address_; }
  zmq::socket_t& socket() { return uplink_.socket(); }
  bool IsAnswering();
  // It has ended or died, which is more than being slow.
  bool IsGone() { return has_ended_ || uplink_.state() == Uplink::State::kLost; }
  bool IsRefused() { return uplink_.state() == Uplink::State::kRefused; }
  std::string DescribeTrouble();

 private:
  using Clock = std::chrono::steady_clock;

  const std::string address_;
  zmq::context_t context_;
  Uplink uplink_;
  std::string last_query_;
  uint64_t number_ = 0;
  Clock::time_point asked_at_;
  std::optional<Clock::time_point> answered_at_;
  bool has_ended_ = false;
};

}  // namespace lockstep::console
