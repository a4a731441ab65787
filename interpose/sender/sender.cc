#include "interpose/sender/sender.h"

#include <poll.h>

#include <algorithm>
#include <string>
#include <utility>

#include "proto/collector_address.h"
#include "proto/environment.h"
#include "proto/format.h"
#include "proto/switches.h"
#include "proto/variables.h"

namespace lockstep {
namespace {

constexpr uint64_t kPollInterval = 100 * kMillisecond;
constexpr uint64_t kStuckPollInterval = 50 * kMillisecond;
constexpr uint64_t kHurriedPollInterval = 5 * kMillisecond;
constexpr uint64_t kLookInterval = 300 * kMillisecond;
constexpr uint64_t kDozeAfter = kSecond;
constexpr uint64_t kEagerHeartbeats = kSecond;
constexpr uint64_t kHeartbeatInterval = kSecond;
constexpr uint64_t kBystanderHeartbeatInterval = 10 * kSecond;
constexpr uint64_t kTimeToConnect = 300 * kMillisecond;
constexpr uint64_t kRepeatEndInterval = 500 * kMillisecond;
constexpr uint64_t kLongestHoldOnStderr = 2 * kSecond;
constexpr uint64_t kLongestFarewell = 4 * kSecond;

pb::Upload Envelope(const std::string& address) {
  pb::Upload envelope;
  envelope.set_wants_abort(JobAsksForAbort());
  const std::optional<pb::CollectorAddress> collector = CollectorOfNodes();
  if (collector && address.starts_with("ipc://")) *envelope.mutable_collector() = *collector;
  return envelope;
}

// Senders that wake at the same moments of Unix time cost their relay and the collector one wake-up
// between them. `phase` shifts those moments.
uint64_t NextTick(uint64_t now, uint64_t interval, uint64_t phase = 0) {
  return now + interval - (NowNs(CLOCK_REALTIME) - (NowNs() - now) + phase % interval) % interval;
}

}  // namespace

Sender::Sender(SharedMemory& shared)
    : shared_(shared),
      rank_(shared),
      process_(rank_.Describe()),
      process_id_(RandomId()),
      warnings_(shared.pid),
      translator_(process_id_, process_, shared.started_ns, log_),
      reader_(shared, translator_, warnings_) {
  std::string complaints;
  for (const BadVariable& variable : BadVariables())
    complaints += (complaints.empty() ? "" : ". ") + variable.complaint;
  if (!complaints.empty()) warnings_.Say(Loss::kSetting, complaints);
  if (const std::string directory = Variable("LOCKSTEP_TRACE_DIR"); !directory.empty()) {
    trace_.emplace(directory, process_, warnings_);
  }
  if (const std::string address = Variable("LOCKSTEP_COLLECTOR"); !address.empty()) {
    try {
      link_.emplace(Endpoint::At(address, IsOn(kInsecureSwitch)), Envelope(address), process_id_,
                    warnings_);
    } catch (const std::exception& error) {
      warnings_.Say(Loss::kCollector, error.what());
    }
  }
}

void Sender::Run() {
  for (;; Sleep(next_poll_ns_)) {
    const uint64_t now = NowNs();
    if (now >= next_look_ns_) {
      rank_.Look();
      next_look_ns_ = IsQuiet(now) && rank_.IsSteady() ? NextTick(now, kHeartbeatInterval)
                                                       : now + kLookInterval;
    }
    if (rank_.end() || shared_.switched_off) break;
    if (now >= next_poll_ns_) Poll(now);
    abort_.KillIfDue(now);
  }
  Finish();
}

void Sender::Poll(uint64_t now) {
  // Set first, so that whatever this poll misses rings the bell.
  const bool was_quiet = IsQuiet(now);
  shared_.sender_dozing = was_quiet;
  const size_t held_bytes = translator_.pending_bytes();
  const RingReader::Progress progress = reader_.Poll(
      rank_.stopped() ? RingReader::RankState::kStopped : RingReader::RankState::kRunning);
  if (translator_.pending_bytes() != held_bytes) moved_ns_ = now;
  const bool may_be_stuck = !translator_.has_records() && translator_.has_unfinished() &&
                            now < last_news_ns_ + kEagerHeartbeats;
  next_poll_ns_ = progress.filling_fast
                      ? now + kHurriedPollInterval
                      : NextTick(now, may_be_stuck ? kStuckPollInterval : kPollInterval);
  if (rank_.stopped() != std::exchange(reported_stopped_, rank_.stopped())) {
    pb::Record record;
    record.mutable_run_state()->set_stopped(reported_stopped_);
    translator_.Add(std::move(record), now);
  }
  if (auto evidence = host_.Poll(now, translator_.has_groups(), translator_.has_nccl()))
    translator_.Add(std::move(*evidence), now);
  if (translator_.has_records()) last_news_ns_ = now;
  if (was_quiet && IsQuiet(now) && progress.complete_to_ns >= now) next_poll_ns_ = next_look_ns_;
  if (!translator_.has_records() && !HeartbeatIsDue(now)) return;
  if (link_ && link_->pace_ns() > 0) {
    // A rank that has come to a stand says so at once, and has little else to say then.
    const uint64_t stuck_ns = moved_ns_ + kReportStandstillAfterMs * kMillisecond;
    const bool is_newly_stuck =
        translator_.has_unfinished() && last_batch_ns_ < stuck_ns && now >= stuck_ns;
    if (now < next_paced_batch_ns_ && !is_newly_stuck) return;
    // Hosts take turns, and this falls just before a poll.
    const uint64_t turn = std::hash<std::string>{}(process_.host()) % 64 * kPollInterval;
    next_paced_batch_ns_ = NextTick(now, link_->pace_ns(), turn) - kHurriedPollInterval;
  }
  translator_.CutBatch(progress.complete_to_ns, progress.gpu_polled_ns);
  last_batch_ns_ = now;
  Deliver();
}

bool Sender::IsQuiet(uint64_t now) const {
  return doorbell_.fd() >= 0 && !translator_.has_unfinished() && now >= last_news_ns_ + kDozeAfter;
}

bool Sender::HeartbeatIsDue(uint64_t now) const {
  if (translator_.has_unfinished() && now < last_news_ns_ + kEagerHeartbeats) return true;
  // While dozing, the next chance is a whole interval away.
  const uint64_t early = IsQuiet(now) ? kHeartbeatInterval / 2 : 0;
  return now + early >= last_batch_ns_ + (translator_.has_groups() ? kHeartbeatInterval
                                                                   : kBystanderHeartbeatInterval);
}

void Sender::Deliver() {
  if (translator_.has_groups()) warnings_.SetIsRank();
  if (trace_) trace_->CatchUp(log_);
  if (!link_) return;
  const CollectorLink::Requests requests = link_->Exchange(log_);
  if (requests.stacks) {
    host_.NoteBlame();
    next_poll_ns_ = 0;
    shared_.stacks_wanted = true;
    shared_.bell.Ring();
  }
  if (requests.report_now) next_poll_ns_ = next_paced_batch_ns_ = last_batch_ns_ = 0;
  if (requests.end_process) abort_.Begin(NowNs());
}

void Sender::Sleep(uint64_t until_ns) {
  pollfd sources[] = {{link_ ? link_->fd() : -1, POLLIN, 0},
                      {rank_.end() ? -1 : rank_.fd(), POLLIN, 0},
                      {doorbell_.fd(), POLLIN, 0},
                      {link_ ? link_->connection_fd() : -1, POLLIN, 0}};
  const timespec timeout = ToTimespec(until_ns - std::min(until_ns, NowNs()));
  if (ppoll(sources, std::size(sources), &timeout, nullptr) <= 0) return;
  const bool has_connected = sources[3].revents != 0 && link_->connected();
  if (sources[0].revents != 0 || has_connected) Deliver();
  if (sources[1].revents != 0) next_look_ns_ = 0;
  if (sources[2].revents != 0) {
    doorbell_.Answer();
    next_poll_ns_ = 0;
  }
}

void Sender::Finish() {
  const uint64_t ended_ns = NowNs();
  const RingReader::Progress progress = reader_.Poll(RingReader::RankState::kEnded);
  if (!rank_.end()) {
    // The job goes on unseen, and silence must not pass for absence.
    translator_.OnGap(0, ended_ns);
  } else {
    if (!rank_.end()->has_exit_code() || rank_.end()->exit_code() != 0) {
      if (auto evidence = host_.OnDeath(ended_ns)) translator_.Add(std::move(*evidence), ended_ns);
    }
    pb::Record record;
    *record.mutable_end() = *rank_.end();
    translator_.Add(std::move(record), ended_ns);
  }
  translator_.CutBatch(progress.complete_to_ns, progress.gpu_polled_ns);
  Deliver();
  if (link_) AwaitAcknowledgement(ended_ns);

  const std::string spill = Variable("LOCKSTEP_SPILL_DIR");
  if (!spill.empty() && !(link_ && link_->end_received())) {
    TraceFile(spill, process_, warnings_).CatchUp(log_);
  }
}

void Sender::AwaitAcknowledgement(uint64_t ended_ns) {
  uint64_t next_repeat_ns = NowNs() + kRepeatEndInterval;
  // A short job can end before the first connection is made.
  const uint64_t connect_by_ns = shared_.started_ns + kTimeToConnect;
  while (!link_->end_received()) {
    const uint64_t now = NowNs();
    if (now >= ended_ns + kLongestFarewell || link_->cut_off() ||
        (!link_->connected() && now >= connect_by_ns))
      break;
    if (now >= ended_ns + kLongestHoldOnStderr) {
      link_->WarnIfBehind(log_);
      link_->WarnIfUnconfirmed();
      Warnings::ReleaseStderr();
    }
    if (now >= next_repeat_ns) {
      link_->RepeatLast(log_);
      next_repeat_ns = now + kRepeatEndInterval;
    }
    Sleep(now + kPollInterval);
    Deliver();
  }
  link_->WarnIfBehind(log_);
}

}  // namespace lockstep
