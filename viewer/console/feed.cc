#include "viewer/console/feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "collector/sources/replay.h"
#include "collector/wording/phrases.h"
#include "viewer/console/serving/answerer.h"
#include "viewer/console/trace_folder.h"

namespace lockstep::console {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kTick{100};
constexpr milliseconds kFirstTick{10};
constexpr milliseconds kPatienceWithATrace{2000};

bool LooksLikeHostAndPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  return colon != text.npos && colon + 1 < text.size() && text.find('/') == text.npos &&
         text.find_first_not_of("0123456789", colon + 1) == text.npos;
}

}  // namespace

struct Feed::Trace {
  explicit Trace(const fs::path& path) : replayed(Replay({path})), answerer(*replayed.engine, 0) {
    answerer.SetReport(std::move(replayed.report));
  }

  Replayed replayed;
  Answerer answerer;
};

Feed::Feed(const WatchOptions& options) : insecure_(options.insecure) {
  const std::string& target = options.target;
  if (target.find("://") != target.npos) {
    link_.emplace(Endpoint::At(target, insecure_));
    return;
  }
  if (LooksLikeHostAndPort(target) && !fs::exists(target))
    throw InputError("there is no folder " + target + "; write an address as tcp://" + target);
  folder_ = target.empty() ? NewestTraceFolder() : fs::path(target);
  Attach();
  AwaitFirstAnswer(kPatienceWithATrace);
  if (!link_ || !link_->IsAnswering()) trace_ = std::make_unique<Trace>(*folder_);
}

Feed::~Feed() = default;

void Feed::Attach() {
  address_written_at_ = AddressWrittenAt(*folder_);
  const Lead lead = FindCollector(*folder_);
  remark_ = lead.hint;
  link_.reset();
  try {
    if (lead.address) link_.emplace(Endpoint::At(*lead.address, insecure_));
  } catch (const InputError& error) {
    remark_ = error.what();
  }
}

void Feed::AwaitFirstAnswer(milliseconds patience) {
  const auto until = steady_clock::now() + patience;
  while (link_ && !trace_ && !answer_.has_overview() && !link_->IsRefused() &&
         steady_clock::now() < until) {
    zmq::pollitem_t item{link_->socket().handle(), 0, ZMQ_POLLIN, 0};
    zmq_poll(&item, 1, kFirstTick.count());
    if (std::optional<wire::Answer> answer = link_->Exchange({})) Keep(std::move(*answer));
  }
}

// Whoever listens at a dead collector's address next is not this folder's collector.
void Feed::FollowFolder() {
  if (link_ && link_->IsGone()) {
    link_.reset();
    remark_ = "its collector has ended";
    if (!reading_.valid()) {
      trace_.reset();
      reading_ = std::async(std::launch::async,
                            [folder = *folder_] { return std::make_unique<Trace>(folder); });
    }
  }
  if (!link_ && AddressWrittenAt(*folder_) != address_written_at_) Attach();
  if (!reading_.valid() || reading_.wait_for(milliseconds(0)) != std::future_status::ready) return;
  try {
    trace_ = reading_.get();
  } catch (const std::exception& error) {
    remark_ += std::string(", and ") + error.what();
  }
}

void Feed::Update(const wire::Query& query) {
  if (link_) {
    if (std::optional<wire::Answer> answer = link_->Exchange(query)) Keep(std::move(*answer));
  }
  if (folder_) FollowFolder();
  if (link_ && link_->IsAnswering()) trace_.reset();
  if (!trace_) return;
  wire::Answer answer;
  answer.ParseFromString(trace_->answerer.Answer(query));
  Keep(std::move(answer));
}

// Details stay, so that they can be read again after the collector has gone.
void Feed::Keep(wire::Answer answer) {
  // A collector that was started again knows of no job at first.
  if (!answer.has_job() && answer_.has_job() && !trace_) {
    remark_ = "no rank has reported to this collector yet, so the screen is from the previous one";
    return;
  }
  if (!trace_) remark_.clear();
  if (answer.collector() == answer_.collector() &&
      answer.job().job().id() == answer_.job().job().id()) {
    if (answer.finding_details().empty())
      answer.mutable_finding_details()->Swap(answer_.mutable_finding_details());
    if (!answer.has_rank()) answer.set_allocated_rank(answer_.release_rank());
    if (!answer.has_stack_tree()) answer.set_allocated_stack_tree(answer_.release_stack_tree());
  }
  answer_ = std::move(answer);
}

bool Feed::Wait(int input) {
  std::array items{zmq::pollitem_t{nullptr, input, ZMQ_POLLIN, 0},
                   zmq::pollitem_t{link_ ? link_->socket().handle() : nullptr, 0, ZMQ_POLLIN, 0}};
  zmq_poll(items.data(), link_ ? 2 : 1, kTick.count());  // A new size only cuts it short.
  return (items[0].revents & ZMQ_POLLERR) == 0;
}

Source Feed::source() {
  std::string remark = remark_.empty() ? "" : "; " + remark_;
  if (link_ && link_->IsAnswering()) {
    if (answer_.backlog_us() >= kSecond) remark += "; it is behind, so findings come late";
    if (answer_.wrong_keys() > 0)
      remark +=
          fmt::format("; {} refused for a wrong key", Count(answer_.wrong_keys(), "connection"));
    return {Source::State::kLive,
            "live: " + (folder_ ? folder_->string() : link_->address()) + remark};
  }
  if (trace_) {
    if (remark.empty() && answer_.has_job() && !answer_.job().job().has_ended())
      remark = "; the job had not ended: to follow it, give its collector's address";
    return {Source::State::kTrace,
            "trace: " + folder_->string() + (link_ ? "; " + link_->DescribeTrouble() : remark)};
  }
  if (link_) return {Source::State::kAway, link_->DescribeTrouble()};
  return {Source::State::kAway,
          folder_->string() + remark + (reading_.valid() ? "; reading its trace" : "")};
}

}  // namespace lockstep::console
