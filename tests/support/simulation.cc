#include "tests/support/simulation.h"

#include <algorithm>
#include <deque>
#include <random>

#include "collector/engine/engine.h"
#include "collector/model/model.h"
#include "proto/folded_log.h"
#include "proto/trace_writer.h"
#include "tests/support/simulated_job.h"
#include "tests/support/simulated_poll.h"

namespace lockstep::testing {
namespace {

constexpr Micros kTick = 25 * kMillisecond;
constexpr Micros kEpoch = 1'800'000'000 * kSecond;
constexpr Micros kUptime = 1000 * kSecond;

// What carries one rank's batches.
struct SimulatedSender {
  SimulatedJob& job;
  const SimulationOptions& options;
  SimulatedRank& rank;
  Micros clock_skew;
  Micros delay;
  Micros news_at = 0;
  Micros sent_at = 0;
  Micros resumes_at = 0;
  bool reported_end = false;
  std::deque<std::pair<Micros, std::string>> in_flight;
  std::optional<TraceWriter> file;
  BatchLog log;
  std::optional<FoldedLog> folded;

  size_t host() const { return rank.rank / options.ranks_per_host; }
  bool is_over() const { return reported_end && in_flight.empty(); }
};

class Simulation {
 public:
  Simulation(const SimulatedLaunch& launch, bool meets_at_stores)
      : launch_(launch), meets_at_stores_(meets_at_stores) {
    if (options_.collector_trace) {
      pb::Block preamble;
      preamble.mutable_settings()->set_stall_after_ms(options_.settings.stall_after / kMillisecond);
      journal_.emplace(*options_.collector_trace, "collector", TraceOrigin::kCollector);
      journal_->set_preamble(preamble);
    }
  }

  SimulationResult Run() {
    StartWorlds();
    for (; now_ < end_ && !std::ranges::all_of(senders_, &SimulatedSender::is_over);
         now_ += kTick) {
      if (!launch_.pauses.empty()) Suspend();
      for (SimulatedJob& job : jobs_) job.SetTime(now_ - started_at_);
      if (options_.interrupt_at == now_) {
        for (SimulatedJob& job : jobs_) job.Interrupt();
      }
      for (size_t turn = 8 * running_.size(); turn > 0; --turn) {
        const SimulatedSender& sender = *running_[random_() % running_.size()];
        if (sender.resumes_at <= now_) sender.job.Advance(sender.rank.rank);
      }
      for (SimulatedSender* sender : running_) {
        if (sender->resumes_at <= now_) Send(*sender);
      }
      Collect();
      if (restarts_ < launch_.restarts &&
          std::ranges::all_of(running_, &SimulatedSender::reported_end)) {
        ++restarts_;
        StartWorlds();
      }
    }
    Note(engine_.Conclude());
    result_.report = engine_.MakeReport();
    result_.job_succeeded = std::ranges::all_of(jobs_, &SimulatedJob::HasSucceeded);
    return std::move(result_);
  }

 private:
  void StartWorlds() {
    constexpr uint32_t kFirstPort = 29500;
    started_at_ = now_;
    running_.clear();
    Rank all_ranks = 0;
    for (const SimulatedWorld& world : launch_.worlds) all_ranks += world.plan.programs.size();
    uint32_t port = kFirstPort;
    for (const auto& [plan, options] : launch_.worlds) {
      SimulatedJob& job = jobs_.emplace_back(plan, options);
      const Rank size = plan.programs.size();
      for (Rank rank = 0; rank < size; ++rank) {
        StartRank(job, options,
                  {.rank = rank,
                   .world_size = launch_.has_distinct_ranks ? all_ranks : size,
                   .launcher_rank =
                       launch_.has_distinct_ranks ? static_cast<Rank>(running_.size()) : rank,
                   .store_port = meets_at_stores_ ? port : 0});
      }
      ++port;
    }
  }

  void StartRank(SimulatedJob& job, const SimulationOptions& options,
                 FakeProcess::Options process) {
    const size_t host = process.rank / options.ranks_per_host;
    if (host == clock_skews_.size())
      clock_skews_.push_back(static_cast<Micros>(random_() % options.max_clock_skew));
    Micros delay = static_cast<Micros>(random_() % (options.max_report_delay / kTick + 1)) * kTick;
    if (process.rank == options.late_reporter) delay += options.lateness;
    process.nccl = options.nccl;
    process.observes_completion = options.observes_completion;
    process.pid = options_.first_pid + senders_.size();
    process.restart_count = restarts_;
    process.max_restarts = launch_.restarts;
    process.host = "node" + std::to_string(host);
    process.started_unix_us = epoch_ + clock_skews_[host] + now_;
    process.started_monotonic_us = kUptime + options_.starts_at + now_;
    process.timeout = options.timeout;
    SimulatedRank& added = job.AddRank(process);
    if (options.nccl && options.max_lookahead)
      added.lookahead = 1 + random_() % *options.max_lookahead;
    senders_.push_back({job, options, added, clock_skews_[host], delay, now_, now_});
    running_.push_back(&senders_.back());
    if (options_.sender_traces) {
      senders_.back().file.emplace(*options_.sender_traces, std::to_string(senders_.size() - 1),
                                   TraceOrigin::kSender);
    }
  }

  // Time in which no host runs is skipped, with checks ever further apart.
  void Suspend() {
    Micros first_resumes_at = INT64_MAX;
    bool collector_runs = true;
    for (SimulatedSender& sender : senders_) {
      for (const SimulatedPause& pause : launch_.pauses) {
        if (sender.host() >= pause.by_host.size()) continue;
        const auto [from, until] = pause.by_host[sender.host()];
        if (now_ < from || now_ >= until) continue;
        sender.resumes_at = std::max(sender.resumes_at, until);
        collector_runs &= pause.collector_runs;
      }
      if (!sender.in_flight.empty()) first_resumes_at = now_;
      if (!sender.reported_end) first_resumes_at = std::min(first_resumes_at, sender.resumes_at);
    }
    const Micros skipped = (first_resumes_at - now_) / kTick * kTick;
    if (skipped <= 0) return;
    const Micros began_at = now_;
    for (Micros passed = kSecond; collector_runs && passed < skipped; passed *= 2) {
      now_ = began_at + passed;
      engine_.SetTime(epoch_ + now_);
      Check({});
    }
    now_ = began_at + skipped;
    end_ += skipped;
    for (SimulatedJob& job : jobs_) job.NoteSuspension(skipped);
  }

  void Send(SimulatedSender& sender) {
    SimulatedRank& rank = sender.rank;
    // A sender that has fallen behind says nothing until it has caught up.
    if (sender.reported_end || rank.process.in_gap() ||
        now_ - sender.sent_at < options_.report_every)
      return;
    if (!rank.ended) Poll(rank, sender.options);
    if (rank.process.has_records()) sender.news_at = now_;
    const bool is_newly_waiting = !rank.unfinished.empty() && now_ - sender.news_at < kSecond;
    if (sender.news_at != now_ && !is_newly_waiting && now_ - sender.sent_at < kSecond) return;
    EncodedBatch batch = rank.process.Take();
    if (sender.file) {
      pb::Block block;
      block.set_time_us(epoch_ + sender.clock_skew + now_);
      block.add_batches(batch.bytes);
      sender.file->Write(block, batch.starts_chapter);
    }
    if (options_.folds_from) Fold(sender, batch);
    sender.in_flight.emplace_back(now_ + sender.delay, std::move(batch.bytes));
    sender.sent_at = now_;
    sender.reported_end = rank.ended;
  }

  void Fold(SimulatedSender& sender, EncodedBatch& batch) const {
    if (!sender.folded && now_ >= options_.folds_from) sender.folded.emplace(sender.log);
    sender.log.Add(batch);
    if (sender.folded) batch = sender.folded->CatchUp(sender.log).at(batch.number);
  }

  void Collect() {
    pb::Block block;
    engine_.SetTime(epoch_ + now_);
    for (SimulatedSender& sender : senders_) {
      for (; !sender.in_flight.empty() && sender.in_flight.front().first <= now_;
           sender.in_flight.pop_front()) {
        engine_.Ingest(sender.in_flight.front().second);
        block.add_batches(std::move(sender.in_flight.front().second));
      }
    }
    if (!block.batches().empty() || now_ % (4 * kTick) == 0) Check(std::move(block));
  }

  void Check(pb::Block block) {
    block.set_time_us(epoch_ + now_);
    if (journal_) journal_->Write(block, true);
    Note(engine_.Check());
    for (const Attempt& attempt : engine_.model().attempts)
      result_.most_steps_deferred = std::max(result_.most_steps_deferred, attempt.routine.steps);
    for (const auto& [process, counts_at] : engine_.requests()) {
      for (SimulatedSender& sender : senders_) {
        if (counts_at && sender.folded && sender.rank.process.id() == process)
          sender.folded->SendCounts(*counts_at);
      }
    }
  }

  void Note(const std::vector<Finding>& changes) {
    result_.changes.insert(result_.changes.end(), changes.begin(), changes.end());
    if (std::ranges::count(changes, Severity::kError, &Finding::severity) == 0) return;
    if (options_.settle_after_error) end_ = std::min(end_, now_ + *options_.settle_after_error);
    if (options_.abort_on_error) Abort();
  }

  void Abort() {
    end_ = now_;
    engine_.Freeze();
    pb::Block block;
    block.set_time_us(epoch_ + now_);
    block.set_aborted(true);
    if (journal_) journal_->Write(block, true);
  }

  const SimulatedLaunch& launch_;
  const bool meets_at_stores_;
  const SimulationOptions& options_ = launch_.worlds.front().options;
  const Micros epoch_ = kEpoch + options_.starts_at;
  std::mt19937_64 random_{options_.seed};
  std::deque<SimulatedJob> jobs_;  // One for each world and restart.
  Engine engine_{options_.settings};
  std::deque<SimulatedSender> senders_;
  std::vector<SimulatedSender*> running_;  // Those since the last restart.
  std::vector<Micros> clock_skews_;        // By host.
  uint32_t restarts_ = 0;
  Micros started_at_ = 0;
  std::optional<TraceWriter> journal_;
  Micros now_ = 0;
  Micros end_ = options_.duration;
  SimulationResult result_;
};

}  // namespace

SimulationResult Simulate(const JobPlan& plan, const SimulationOptions& options) {
  SimulatedLaunch launch;
  launch.worlds.push_back({plan, options});
  return Simulation(launch, false).Run();
}

SimulationResult Simulate(const SimulatedLaunch& launch) { return Simulation(launch, true).Run(); }

}  // namespace lockstep::testing
