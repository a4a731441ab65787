#include "collector/relay/relay.h"

#include <array>
#include <thread>

#include "proto/lockstep.pb.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFullBundleBytes = size_t{1} << 20;
// A node's senders report at the same moments.
constexpr auto kWaitForOtherSenders = 3ms;
constexpr auto kRetryInterval = 50ms;
constexpr auto kIdleInterval = 1s;
constexpr auto kTimeToConnect = 500ms;
constexpr auto kPatience = 3s;
constexpr auto kLongestSilence = 30s;

}  // namespace

Relay::Relay(const std::string& local_address, const Endpoint& collector, bool wants_abort,
             std::function<void(const std::string&)> say)
    : wants_abort_(wants_abort),
      say_(std::move(say)),
      listener_({local_address}),
      uplink_(context_, collector) {}

bool Relay::Step(int wake_descriptor) {
  std::array items{zmq::pollitem_t{listener_.socket().handle(), 0, ZMQ_POLLIN, 0},
                   zmq::pollitem_t{uplink_.socket().handle(), 0, ZMQ_POLLIN, 0},
                   zmq::pollitem_t{nullptr, wake_descriptor, ZMQ_POLLIN, 0}};
  const std::chrono::milliseconds timeout = refused_since_ ? kRetryInterval : kIdleInterval;
  zmq_poll(items.data(), items.size(), timeout.count());  // A signal only cuts it short.
  if (items[0].revents != 0) {
    if (bundle_bytes_ == 0) std::this_thread::sleep_for(kWaitForOtherSenders);
    Gather();
  }
  const bool is_to_end = PassOnCommands();
  Forward();
  return is_to_end;
}

void Relay::NoteInterruption(uint32_t signal) {
  bundle_.set_interrupted_by(signal);
  Forward();
}

void Relay::Gather() {
  if (bundle_bytes_ >= kFullBundleBytes) {
    bundle_.clear_batches();
    bundle_bytes_ = 0;
  }
  const Clock::time_point now = Clock::now();
  for (Listener::Message message; bundle_bytes_ < kFullBundleBytes && listener_.Receive(message);) {
    senders_[message.peer] = now;
    if (message.upload.has_collector()) named_collector_ = message.upload.collector();
    for (std::string& batch : *message.upload.mutable_batches()) {
      bundle_bytes_ += batch.size();
      bundle_.add_batches(std::move(batch));
    }
  }
  const auto is_old = [now](const auto& entry) { return now - entry.second > kLongestSilence; };
  std::erase_if(senders_, is_old);
  std::erase_if(ended_, is_old);
  if (refused_since_ && now - *refused_since_ > kTimeToConnect &&
      uplink_.state() != Uplink::State::kConnected) {
    pb::Download download;
    download.set_cut_off(true);
    Broadcast(download);
  }
}

void Relay::Forward() {
  if (bundle_.batches().empty() && bundle_.interrupted_by() == 0) return;
  bundle_.set_relayed(true);
  bundle_.set_wants_abort(wants_abort_);
  if (uplink_.Send(bundle_)) {
    bundle_.Clear();
    bundle_bytes_ = 0;
    refused_since_.reset();
    if (std::exchange(complained_, false)) say_("the collector answers again");
    return;
  }
  if (HoldsOnlyRepeats()) return refused_since_.reset();
  if (!refused_since_) refused_since_ = Clock::now();
  if (uplink_.state() == Uplink::State::kRefused || Clock::now() - *refused_since_ > kPatience)
    Complain();
}

// A sender repeats its end until that is confirmed, and the collector may have gone by then.
bool Relay::HoldsOnlyRepeats() const {
  pb::Batch batch;
  return !ended_.empty() && std::ranges::all_of(bundle_.batches(), [&](const std::string& bytes) {
    return batch.ParseFromString(bytes) && ended_.contains(batch.process_id());
  });
}

bool Relay::PassOnCommands() {
  bool is_to_end = false;
  while (const std::optional<pb::Download> download = uplink_.Receive()) {
    for (const pb::Command& command : download->commands()) {
      if (command.has_received_end()) ended_[command.process_id()] = Clock::now();
    }
    const bool ends = std::ranges::any_of(download->commands(), &pb::Command::end_process);
    if (ends && wants_abort_ && !std::exchange(aborted_, true)) {
      for (const std::string& summary : download->summaries()) say_("error: " + summary);
      say_("ending the job, as --on-fault abort asks");
      is_to_end = true;
    } else {
      Broadcast(*download);
    }
  }
  return is_to_end;
}

// Commands are rare, and each sender picks out its own.
void Relay::Broadcast(const pb::Download& download) {
  for (const auto& [sender, heard_at] : senders_) listener_.Send(sender, download);
}

void Relay::Complain() {
  // After an abort, the collector may well end before this node's grace does.
  if (aborted_ || std::exchange(complained_, true)) return;
  say_(uplink_.DescribeTrouble() + ", so calls go unchecked until it answers");
}

void Relay::Conclude() {
  if (refused_since_) Complain();
}

}  // namespace lockstep
