#include "tests/support/simulation.h"

#include <algorithm>
#include <csignal>
#include <deque>
#include <random>

#include "collector/engine/engine.h"
#include "proto/trace_writer.h"
#include "tests/support/fake_process.h"

namespace lockstep::testing {
namespace {

constexpr Micros kTick = 25 * kMillisecond;
constexpr Micros kEpoch = 1'800'000'000 * kSecond;

struct Unfinished {
  const Op* op;
  uint64_t sequence;
  Micros entered_us;
  bool block_reported = false;
};

struct SimulatedRank {
  FakeProcess process;
  const Program& program;
  Micros clock_skew;
  Micros delay;  // Of its messages.
  size_t lookahead;
  size_t next = 0;
  std::deque<Unfinished> unfinished;
  Micros asleep_until = 0;
  Micros news_at = 0;
  Micros sent_at = 0;
  bool stopped = false;
  bool ended = false;
  bool reported_end = false;
  std::deque<std::pair<Micros, std::string>> in_flight;
  std::optional<TraceWriter> file;
};

bool IsMessage(const Op& op) { return op.operation == "send" || op.operation == "recv"; }

bool Fits(const Op& mine, Rank me, const Op& theirs, bool nccl) {
  if (mine.group != theirs.group || mine.dtype != theirs.dtype) return false;
  if (!IsMessage(mine)) {
    return mine.operation == theirs.operation && mine.count == theirs.count &&
           mine.root == theirs.root;
  }
  const bool has_room =
      mine.operation == "recv" ? mine.count > theirs.count : mine.count < theirs.count;
  return IsMessage(theirs) && mine.operation != theirs.operation && theirs.peer == me &&
         (mine.count == theirs.count || (has_room && !nccl));
}

class Simulation {
 public:
  Simulation(const JobPlan& plan, const SimulationOptions& options)
      : plan_(plan), options_(options), random_(options.seed), engine_(options.settings) {
    const Rank size = plan.programs.size();
    Micros skew = 0;
    for (Rank rank = 0; rank < size; ++rank) {
      if (rank % options.ranks_per_host == 0)
        skew = static_cast<Micros>(random_() % options.max_clock_skew);
      ranks_.push_back({FakeProcess({.rank = rank,
                                     .world_size = size,
                                     .nccl = options.nccl,
                                     .observes_completion = options.observes_completion,
                                     .pid = options.first_pid + rank,
                                     .host = "node" + std::to_string(rank / options.ranks_per_host),
                                     .started_unix_us = epoch_ + skew,
                                     .timeout = options.timeout}),
                        plan.programs[rank], skew, static_cast<Micros>(random_() % 4) * kTick,
                        options.nccl ? 1 + random_() % options.max_lookahead : 1});
      if (options.sender_traces) {
        ranks_.back().file.emplace(*options.sender_traces, std::to_string(rank),
                                   TraceOrigin::kSender);
      }
    }
    for (uint32_t id = 0; id < plan.groups.size(); ++id) {
      for (const Rank rank : plan.groups[id]) {
        ranks_[rank].process.Join(id, plan.groups[id]);
        ranks_[rank].process.EndJoin(id);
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
    const auto is_over = [](const SimulatedRank& rank) {
      return rank.reported_end && rank.in_flight.empty();
    };
    for (; now_ < end_ && !std::ranges::all_of(ranks_, is_over); now_ += kTick) {
      for (SimulatedRank& rank : ranks_) rank.process.now_us = now_;
      if (options_.interrupt_at == now_) Interrupt();
      for (size_t turn = 8 * ranks_.size(); turn > 0; --turn) Advance(random_() % ranks_.size());
      for (SimulatedRank& rank : ranks_) Send(rank);
      Collect();
    }
    Note(engine_.Conclude());
    result_.report = engine_.MakeReport();
    return std::move(result_);
  }

 private:
  void Advance(Rank me) {
    SimulatedRank& rank = ranks_[me];
    if (rank.ended || rank.stopped) return;
    if (!rank.unfinished.empty()) TryToFinish(me);
    if (rank.ended || now_ < rank.asleep_until || rank.unfinished.size() >= rank.lookahead) return;
    if (rank.next < rank.program.size()) return Execute(rank, rank.program[rank.next]);
    if (rank.unfinished.empty()) Execute(rank, {.type = Op::Type::kExit});
  }

  void Execute(SimulatedRank& rank, const Op& op) {
    const bool is_gap = op.type == Op::Type::kGapBegin || op.type == Op::Type::kGapEnd;
    if (op.type != Op::Type::kCall && !is_gap && !rank.unfinished.empty()) return;
    ++rank.next;
    if (op.type != Op::Type::kCall && op.type != Op::Type::kGapBegin) rank.process.EndGap();
    switch (op.type) {
      case Op::Type::kCall:
        return rank.unfinished.push_back({&op, rank.process.Enter(op), now_});
      case Op::Type::kSleep:
        rank.asleep_until = now_ + op.duration;
        return rank.process.SampleStack(op.line);
      case Op::Type::kRaise:
        rank.process.Raise(op.exception, op.message, op.line);
        rank.ended = true;
        return rank.process.Exit(1);
      case Op::Type::kExit:
        rank.ended = true;
        return rank.process.Exit(op.number);
      case Op::Type::kDie:
        rank.ended = true;
        return rank.process.Die(op.number);
      case Op::Type::kStop:
        rank.stopped = true;
        return rank.process.Stop();
      case Op::Type::kGapBegin:
        return rank.process.BeginGap();
      case Op::Type::kGapEnd:
        return;
    }
  }

  void TryToFinish(Rank me) {
    SimulatedRank& rank = ranks_[me];
    const Unfinished& head = rank.unfinished.front();
    const Op& op = *head.op;
    const Ranks pair{me, op.peer};
    const Ranks& members = IsMessage(op) ? pair : plan_.groups[op.group];
    const bool is_stuck = op.line == options_.stuck_line;
    bool ready = !is_stuck || (options_.stuck_rank && !has_stuck_);
    bool peer_is_gone = false;
    for (const Rank member : members) {
      const SimulatedRank& other = ranks_[member];
      peer_is_gone |= other.ended;
      ready =
          ready && (member == me || (!other.ended && !other.unfinished.empty() &&
                                     Fits(op, me, *other.unfinished.front().op, options_.nccl)));
    }
    if (has_stuck_ && std::ranges::count(members, options_.stuck_rank) > 0) ready = false;
    if (ready) {
      has_stuck_ |= is_stuck;
      for (const Rank member : members) {
        if (is_stuck && member == options_.stuck_rank) continue;
        ranks_[member].process.Finish(ranks_[member].unfinished.front().sequence);
        ranks_[member].unfinished.pop_front();
      }
    } else if (!options_.nccl && (peer_is_gone || now_ - head.entered_us >= options_.timeout)) {
      rank.process.EndGap();
      rank.process.Fail(head.sequence);
      rank.process.Raise("RuntimeError", peer_is_gone ? "Connection closed by peer" : "Timed out",
                         op.line);
      rank.process.Exit(1);
      rank.ended = true;
    }
  }

  void Interrupt() {
    for (SimulatedRank& rank : ranks_) {
      if (std::exchange(rank.ended, true)) continue;
      rank.process.EndGap();
      rank.process.Die(SIGTERM);
    }
  }

  void Send(SimulatedRank& rank) {
    // A sender that has fallen behind says nothing until it has caught up.
    if (rank.reported_end || rank.process.in_gap() || now_ - rank.sent_at < 2 * kTick) return;
    if (!options_.nccl && !rank.unfinished.empty() && !rank.ended) {
      Unfinished& head = rank.unfinished.front();
      if (!std::exchange(head.block_reported, true)) rank.process.Block(head.sequence);
    }
    if (rank.process.has_records()) rank.news_at = now_;
    const bool is_newly_waiting = !rank.unfinished.empty() && now_ - rank.news_at < kSecond;
    if (rank.news_at != now_ && !is_newly_waiting && now_ - rank.sent_at < kSecond) return;
    EncodedBatch batch = rank.process.Take();
    if (rank.file) {
      pb::Block block;
      block.set_time_us(epoch_ + rank.clock_skew + now_);
      block.add_batches(batch.bytes);
      rank.file->Write(block, batch.starts_chapter);
    }
    rank.in_flight.emplace_back(now_ + rank.delay, std::move(batch.bytes));
    rank.sent_at = now_;
    rank.reported_end = rank.ended;
  }

  void Collect() {
    pb::Block block;
    block.set_time_us(epoch_ + now_);
    engine_.SetTime(epoch_ + now_);
    for (SimulatedRank& rank : ranks_) {
      for (; !rank.in_flight.empty() && rank.in_flight.front().first <= now_;
           rank.in_flight.pop_front()) {
        engine_.Ingest(rank.in_flight.front().second);
        block.add_batches(std::move(rank.in_flight.front().second));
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

  const JobPlan& plan_;
  const SimulationOptions& options_;
  const Micros epoch_ = kEpoch + options_.starts_at;
  std::mt19937_64 random_;
  Engine engine_;
  std::deque<SimulatedRank> ranks_;
  std::optional<TraceWriter> journal_;
  Micros now_ = 0;
  Micros end_ = options_.duration;
  bool has_stuck_ = false;
  SimulationResult result_;
};

}  // namespace

SimulationResult Simulate(const JobPlan& plan, const SimulationOptions& options) {
  return Simulation(plan, options).Run();
}

}  // namespace lockstep::testing
