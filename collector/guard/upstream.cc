#include "collector/guard/upstream.h"

#include "collector/guard/referee.h"
#include "collector/guard/service.h"

namespace lockstep {

GuardUpstream::GuardUpstream(zmq::context_t& context, Endpoint collector)
    : context_(context),
      endpoint_(std::move(collector)),
      collector_(std::in_place, context, endpoint_) {}

void GuardUpstream::Connect() {
  if (referee_) {
    is_connected_ = referee_->state() == Uplink::State::kConnected;
    return;
  }
  pb::Upload question;
  question.set_wants_guard(guard::kVersion);
  if (!has_asked_) has_asked_ = collector_->Send(question);
  const std::optional<pb::Download> answer = collector_->Receive();
  if (!answer || answer->guard_suffix().empty()) return;
  referee_.emplace(
      context_, Endpoint{GuardAddress(endpoint_.address, answer->guard_suffix()), endpoint_.key});
  collector_.reset();
  Send({.body =
            guard::Leave{}});  // The referee gives signs of life to nodes that it has heard from.
}

void GuardUpstream::Receive(const std::function<void(guard::Reply)>& take) {
  if (!is_connected_) return Connect();
  for (zmq::message_t message; socket().recv(message, zmq::recv_flags::dontwait);) {
    silent_ticks_ = 0;
    std::string frames = message.to_string();
    is_lost_ |= !guard::TakeFrames<guard::Reply>(frames, take);
  }
}

void GuardUpstream::Flush() {
  if (is_connected_ && !unsent_.empty() &&
      socket().send(zmq::buffer(unsent_), zmq::send_flags::dontwait)) {
    unsent_.clear();
  }
  is_lost_ |= unsent_.size() > kMaxMessageBytes;
}

void GuardUpstream::Tick() {
  has_asked_ = false;
  if (!referee_) return;
  is_lost_ |= ++silent_ticks_ > kGuardTicksToAppear || referee_->connections() > 1 ||
              referee_->state() == Uplink::State::kLost;
}

}  // namespace lockstep
