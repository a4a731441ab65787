#include "interpose/sender/collector_link.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "interpose/ring/shared_memory.h"

namespace lockstep {
namespace {

constexpr uint64_t kPatience = 3 * kSecond;
constexpr uint64_t kSlowestPace = kSecond;
// Each batch that was on its way draws the same request.
constexpr uint64_t kEchoTime = kSecond;
constexpr const char* kMonitorAddress = "inproc://uplink";

}  // namespace

CollectorLink::CollectorLink(const std::string& address, uint64_t process_id, Warnings& warnings)
    : address_(address),
      process_id_(process_id),
      warnings_(warnings),
      uplink_(context_, address),
      monitor_(context_, zmq::socket_type::pair) {
  monitor_.set(zmq::sockopt::linger, 0);
  zmq_socket_monitor(uplink_.socket().handle(), kMonitorAddress,
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
  monitor_.connect(kMonitorAddress);
}

bool CollectorLink::connected() {
  zmq::message_t part;
  while (monitor_.recv(part, zmq::recv_flags::dontwait)) {
    if (!part.more()) continue;  // The event's address.
    uint16_t event = 0;
    std::memcpy(&event, part.data(), std::min(part.size(), sizeof event));
    connected_ = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
    rewound_to_.reset();
  }
  return connected_;
}

CollectorLink::Requests CollectorLink::Exchange(const BatchLog& log) {
  Requests requests;
  // Receiving comes last, since a send can swallow the edge that makes fd() readable.
  for (bool received = true; received;) {
    Send(log);
    received = false;
    while (const std::optional<pb::Command> command = uplink_.Receive()) {
      if (command->process_id() != process_id_) continue;
      received = true;
      if (command->has_resend_from()) Rewind(command->resend_from(), log);
      if (command->has_report_every_ms()) {
        pace_ns_ = std::min(command->report_every_ms() * kMillisecond, kSlowestPace);
      }
      end_received_ = end_received_ || command->has_received_end();
      requests.stacks = requests.stacks || command->send_stacks();
      requests.end_process = requests.end_process || command->end_process();
    }
  }
  return requests;
}

void CollectorLink::Rewind(uint64_t number, const BatchLog& log) {
  connected();
  const bool being_served = next_ < rewound_until_ || NowNs() < rewind_served_ns_ + kEchoTime;
  if (number >= next_ || (rewound_to_ == number && being_served)) return;
  rewound_to_ = number;
  rewound_until_ = next_;
  next_ = std::max(number, log.begin());
}

void CollectorLink::Send(const BatchLog& log) {
  if (next_ < log.begin()) {
    WarnIfBehind(log);
    next_ = log.begin();
  }
  while (next_ < log.end() && uplink_.Send(log.at(next_).bytes)) {
    if (++next_ <= rewound_until_) rewind_served_ns_ = NowNs();
    refused_since_ns_ = 0;
    if (!std::exchange(ever_sent_, true))
      connected_ = true;  // The monitor may have begun too late.
  }
  if (next_ == log.end()) return;
  connected();
  if (refused_since_ns_ == 0) refused_since_ns_ = NowNs();
  if (NowNs() > refused_since_ns_ + kPatience) WarnIfBehind(log);
}

void CollectorLink::RepeatLast(const BatchLog& log) { next_ = std::min(next_, log.end() - 1); }

void CollectorLink::WarnIfBehind(const BatchLog& log) {
  if (end_received_ || (connected() && next_ == log.end())) return;
  const char* state = !ever_sent_  ? " cannot be reached"
                      : connected_ ? " is not keeping up"
                                   : " was lost";
  warnings_.Say(Loss::kCollector, "the collector at " + address_ + state +
                                      ", so calls go unchecked until it answers");
}

void CollectorLink::WarnIfUnconfirmed() {
  if (end_received_) return;
  warnings_.Say(Loss::kCollector, "the collector at " + address_ +
                                      " does not answer, so the last calls may go unchecked");
}

}  // namespace lockstep
