#include "interpose/sender/collector_link.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "interpose/ring/shared_memory.h"

namespace lockstep {
namespace {

constexpr uint64_t kPatience = 3 * kSecond;
constexpr uint64_t kSlowestPace = kSecond;
// Each batch that was on its way draws the same request.
constexpr uint64_t kEchoTime = kSecond;
constexpr size_t kBundleBytes = size_t{8} << 10;

}  // namespace

CollectorLink::CollectorLink(const Endpoint& endpoint, pb::Upload envelope, uint64_t process_id,
                             Warnings& warnings)
    : address_(endpoint.address),
      envelope_(std::move(envelope)),
      process_id_(process_id),
      warnings_(warnings),
      uplink_(context_, endpoint) {}

CollectorLink::Requests CollectorLink::Exchange(const BatchLog& log) {
  Requests requests;
  // Receiving comes last, since a send can swallow the edge that makes fd() readable.
  for (bool received = true; received;) {
    Send(folded_ ? folded_->CatchUp(log) : log);
    received = false;
    while (const std::optional<pb::Download> download = uplink_.Receive()) {
      received = true;
      cut_off_ = download->cut_off();
      for (const pb::Command& command : download->commands()) {
        if (command.process_id() == process_id_) Obey(command, log, requests);
      }
    }
  }
  return requests;
}

void CollectorLink::Obey(const pb::Command& command, const BatchLog& log, Requests& requests) {
  if (command.fold() && !folded_) folded_.emplace(log);
  if (command.has_resend_from() && folded_) {
    Rewind(folded_->ResumeAt(command.resend_from()), folded_->log());
  } else if (command.has_resend_from()) {
    Rewind(command.resend_from(), log);
  }
  if (command.has_send_counts_at() && folded_) folded_->SendCounts(command.send_counts_at());
  requests.report_now = requests.report_now || command.report_now() || command.has_send_counts_at();
  if (command.has_report_every_ms()) {
    pace_ns_ = std::min(command.report_every_ms() * kMillisecond, kSlowestPace);
  }
  end_received_ = end_received_ || command.has_received_end();
  requests.stacks = requests.stacks || command.send_stacks();
  requests.end_process = requests.end_process || command.end_process();
}

void CollectorLink::Rewind(uint64_t number, const BatchLog& log) {
  const uint64_t connections = uplink_.connections();
  if (std::exchange(connections_, connections) != connections) rewound_to_.reset();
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
  while (next_ < log.end()) {
    pb::Upload upload = envelope_;
    uint64_t end = next_;
    for (size_t bytes = 0; end < log.end() && bytes < kBundleBytes; ++end) {
      upload.add_batches(log.at(end).bytes);
      bytes += log.at(end).bytes.size();
    }
    if (!uplink_.Send(upload)) break;
    if (std::exchange(next_, end) < rewound_until_) rewind_served_ns_ = NowNs();
    refused_since_ns_ = 0;
    cut_off_ = false;
  }
  if (next_ == log.end()) return;
  if (refused_since_ns_ == 0) refused_since_ns_ = NowNs();
  if (NowNs() > refused_since_ns_ + kPatience) WarnIfBehind(log);
}

void CollectorLink::RepeatLast(const BatchLog& log) { next_ = std::min(next_, log.end() - 1); }

bool CollectorLink::IsOutageKnown() const {
  return address_.starts_with("ipc://") && access(OutageFileOf(address_).c_str(), F_OK) == 0;
}

void CollectorLink::WarnIfBehind(const BatchLog& log) {
  if (end_received_ || (connected() && next_ == log.end()) || IsOutageKnown()) return;
  warnings_.Say(Loss::kCollector,
                uplink_.DescribeTrouble() + ", so calls go unchecked until it answers");
}

void CollectorLink::WarnIfUnconfirmed() {
  if (end_received_ || IsOutageKnown()) return;
  warnings_.Say(Loss::kCollector, "the collector at " + address_ +
                                      " does not answer, so the last calls may go unchecked");
}

}  // namespace lockstep
