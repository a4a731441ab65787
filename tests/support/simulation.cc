#include "tests/support/simulation.h"

#include <algorithm>
#include <deque>
#include <random>

#include "collector/engine.h"
#include "proto/trace_writer.h"
#include "tests/support/simulated_job.h"
#include "tests/support/simulated_poll.h"

namespace lockstep::testing {
namespace {

constexpr Micros kTick = 25 * kMillisecond;
constexpr Micros kEpoch = 1'800'000'000 * kSecond;
constexpr Micros kLateReport = 2 * kSecond;

// What carries one rank's batches.
struct SimulatedSender {
  SimulatedRank& rank;
  Micros clock_skew;
  Micros delay;
  Micros news_at = 0;
  Micros sent_at = 0;
  bool reported_end = false;
  std::deque<std::pair<Micros, std::string>> in_flight;
  std::optional<TraceWriter> file;
};

class Simulation {
 public:
  Simulation(const JobPlan& plan, const SimulationOptions& options)
      : options_(options), random_(options.seed), job_(plan, options), engine_(options.settings) {
    const Rank size = plan.programs.size();
    Micros skew = 0;
    for (Rank rank = 0; rank < size; ++rank) {
      if (rank % options.ranks_per_host == 0)
        skew = static_cast<Micros>(random_() % options.max_clock_skew);
      Micros delay =
          static_cast<Micros>(random_() % (options.max_report_delay / kTick + 1)) * kTick;
      if (rank == options.late_reporter) delay += kLateReport;
      SimulatedRank& added =
          job_.AddRank({.rank = rank,
                        .world_size = size,
                        .nccl = options.nccl,
                        .observes_completion = options.observes_completion,
                        .pid = options.first_pid + rank,
                        .host = "node" + std::to_string(rank / options.ranks_per_host),
                        .started_unix_us = epoch_ + skew,
                        .timeout = options.timeout});
      if (options.nccl && options.max_lookahead)
        added.lookahead = 1 + random_() % *options.max_lookahead;
      senders_.push_back({added, skew, delay});
      if (options.sender_traces) {
        senders_.back().file.emplace(*options.sender_traces, std::to_string(rank),
                                     TraceOrigin::kSender);
      }
    }
    if (options.collector_trace) {
      pb::Block preamble;
      preamble.mutable_settings()->set_stall_after_ms(options.settings.stall_after / kMillisecond);
      journal_.emplace(*options.collector_trace, "collector", TraceOrigin::kCollector);
      journal_->set_preamble(preamble);
    }
  }

  SimulationResult Run() {
    const auto is_over = [](const SimulatedSender& sender) {
      return sender.reported_end && sender.in_flight.empty();
    };
    for (; now_ < end_ && !std::ranges::all_of(senders_, is_over); now_ += kTick) {
      job_.SetTime(now_);
      if (options_.interrupt_at == now_) job_.Interrupt();
      for (size_t turn = 8 * senders_.size(); turn > 0; --turn)
        job_.Advance(random_() % senders_.size());
      for (SimulatedSender& sender : senders_) Send(sender);
      Collect();
    }
    Note(engine_.Conclude());
    result_.report = engine_.MakeReport();
    result_.job_succeeded = job_.HasSucceeded();
    return std::move(result_);
  }

 private:
  void Send(SimulatedSender& sender) {
    SimulatedRank& rank = sender.rank;
    // A sender that has fallen behind says nothing until it has caught up.
    if (sender.reported_end || rank.process.in_gap() || now_ - sender.sent_at < 2 * kTick) return;
    if (!rank.ended) Poll(rank, options_);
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
    sender.in_flight.emplace_back(now_ + sender.delay, std::move(batch.bytes));
    sender.sent_at = now_;
    sender.reported_end = rank.ended;
  }

  void Collect() {
    pb::Block block;
    block.set_time_us(epoch_ + now_);
    engine_.SetTime(epoch_ + now_);
    for (SimulatedSender& sender : senders_) {
      for (; !sender.in_flight.empty() && sender.in_flight.front().first <= now_;
           sender.in_flight.pop_front()) {
        engine_.Ingest(sender.in_flight.front().second);
        block.add_batches(std::move(sender.in_flight.front().second));
      }
    }
    if (block.batches().empty() && now_ % (4 * kTick) != 0) return;
    if (journal_) journal_->Write(block, true);
    Note(engine_.Check());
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

  const SimulationOptions& options_;
  const Micros epoch_ = kEpoch + options_.starts_at;
  std::mt19937_64 random_;
  SimulatedJob job_;
  Engine engine_;
  std::deque<SimulatedSender> senders_;
  std::optional<TraceWriter> journal_;
  Micros now_ = 0;
  Micros end_ = options_.duration;
  SimulationResult result_;
};

}  // namespace

SimulationResult Simulate(const JobPlan& plan, const SimulationOptions& options) {
  return Simulation(plan, options).Run();
}

}  // namespace lockstep::testing
