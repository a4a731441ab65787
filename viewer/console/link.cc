#include "viewer/console/link.h"

namespace lockstep::console {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kAskEvery{200};
constexpr milliseconds kAskAgainAfter{1000};
constexpr milliseconds kAwayAfter{3000};

}  // namespace

std::optional<wire::Answer> Link::Exchange(const wire::Query& query) {
  const Clock::time_point now = Clock::now();
  std::optional<wire::Answer> newest;
  while (const std::optional<pb::Download> download = uplink_.Receive()) {
    wire::Answer answer;
    if (!answer.ParseFromString(download->answer()) || !answer.has_overview()) continue;
    answered_at_ = now;
    has_ended_ = answer.is_last();
    newest = std::move(answer);
  }
  // The caller has yet to see the answer, which may change its query.
  if (newest && !query.sample_stacks()) return newest;
  const std::string bytes = query.SerializeAsString();
  const bool is_answered = answered_at_ > asked_at_;
  if (bytes == last_query_ && now - asked_at_ < (is_answered ? kAskEvery : kAskAgainAfter))
    return newest;
  wire::Query numbered = query;
  numbered.set_number(++number_);
  pb::Upload upload;
  upload.set_query(numbered.SerializeAsString());
  if (uplink_.Send(upload)) {
    last_query_ = bytes;
    asked_at_ = now;
  }
  return newest;
}

bool Link::IsAnswering() {
  return answered_at_ && Clock::now() - *answered_at_ < kAwayAfter && !IsGone();
}

std::string Link::DescribeTrouble() {
  if (has_ended_ && !IsRefused()) return "the collector at " + address_ + " has ended";
  if (uplink_.state() == Uplink::State::kConnected)
    return "the collector at " + address_ + " does not answer";
  return uplink_.DescribeTrouble();
}

}  // namespace lockstep::console
