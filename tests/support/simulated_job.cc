#include "tests/support/simulated_job.h"

#include <algorithm>
#include <csignal>

namespace lockstep::testing {
namespace {

bool SleepsOrEnds(const Op& op) {
  return op.type == Op::Type::kSleep || op.type == Op::Type::kRaise || op.type == Op::Type::kExit ||
         op.type == Op::Type::kDie || op.type == Op::Type::kStop;
}

}  // namespace

SimulatedRank& SimulatedJob::AddRank(const FakeProcess::Options& process) {
  ranks_.push_back({process.rank, FakeProcess(process)});
  SimulatedRank& rank = ranks_.back();
  rank.threads[0];
  if (process.store_port != 0) rank.process.Meet(plan_.programs.size());
  for (const Op& op : plan_.programs[rank.rank]) rank.threads[op.thread].ops.push_back(&op);
  for (uint32_t id = 0; id < plan_.groups.size(); ++id) {
    if (plan_.traits[id].joined_by_programs || std::ranges::count(plan_.groups[id], rank.rank) == 0)
      continue;
    BeginJoin(rank, {.line = 5, .group = id});
    rank.process.EndJoin(id);
  }
  return rank;
}

void SimulatedJob::SetTime(Micros now) {
  now_ = now;
  const std::optional<Micros> fault_at = devices_.first_fault_at();
  for (SimulatedRank& rank : ranks_) {
    rank.process.now_us = now;
    if (!rank.ended && fault_at && options_.watchdog_delay &&
        now - *fault_at >= *options_.watchdog_delay * (rank.fault ? 1 : 2))
      Die(rank, SIGABRT);
  }
}

void SimulatedJob::NoteSuspension(Micros duration) {
  for (SimulatedRank& rank : ranks_) {
    for (SimulatedWork* work : rank.unfinished) work->entered_at += duration;
  }
}

void SimulatedJob::Advance(Rank number) {
  SimulatedRank& rank = ranks_[number];
  if (rank.ended) return;
  devices_.Advance(rank);
  for (auto& [id, thread] : rank.threads) {
    if (!rank.ended && !rank.stopped) Step(rank, thread);
  }
}

void SimulatedJob::Interrupt() {
  for (SimulatedRank& rank : ranks_) {
    if (!rank.ended) Die(rank, SIGTERM);
  }
}

bool SimulatedJob::HasSucceeded() const {
  return std::ranges::all_of(ranks_, &SimulatedRank::succeeded);
}

void SimulatedJob::Step(SimulatedRank& rank, SimulatedThread& thread) {
  if (thread.resumes && !thread.resumes()) return;
  thread.resumes = nullptr;
  thread.seen_waiting_for.clear();
  if (rank.lookahead && rank.unfinished.size() >= *rank.lookahead) return;
  if (thread.next < thread.ops.size()) {
    const Op& op = *thread.ops[thread.next];
    if (rank.lookahead && SleepsOrEnds(op) && !rank.unfinished.empty()) return;
    ++thread.next;
    return Execute(rank, thread, op);
  }
  const auto has_ended = [](const auto& entry) { return entry.second.has_ended(); };
  if (&thread != &rank.threads[0] || !std::ranges::all_of(rank.threads, has_ended)) return;
  if (rank.unfinished.empty()) return Exit(rank, 0);
  if (!rank.lookahead) Synchronize(rank, thread, 0);
}

void SimulatedJob::Execute(SimulatedRank& rank, SimulatedThread& thread, const Op& op) {
  if (op.type != Op::Type::kCall && op.type != Op::Type::kGapBegin) rank.process.EndGap();
  switch (op.type) {
    case Op::Type::kCall:
      return Call(rank, thread, op);
    case Op::Type::kSleep:
      thread.resumes = [this, until = now_ + op.duration] { return now_ >= until; };
      return rank.process.SampleStack(op.line, op.thread);
    case Op::Type::kRaise:
      rank.process.Raise(op.exception, op.message, op.line);
      return Exit(rank, 1);
    case Op::Type::kExit:
      return Exit(rank, op.number);
    case Op::Type::kDie:
      return Die(rank, op.number);
    case Op::Type::kStop:
      rank.stopped = true;
      return rank.process.Stop();
    case Op::Type::kGapBegin:
      return rank.process.BeginGap();
    case Op::Type::kGapEnd:
      return;
    case Op::Type::kCompute:
    case Op::Type::kWaitForStream:
      return devices_.Queue(rank, AddWork(rank, op, op.stream));
    case Op::Type::kSynchronize:
      return Synchronize(rank, thread, op.stream);
    case Op::Type::kCaptureGraph:
      for (const Op& call : op.captured) rank.process.Enter(call, true);
      rank.graphs[op.group] = {rank.graphs[op.group].count + 1, op.line};
      return;
    case Op::Type::kDestroyGraph:
      --rank.graphs[op.group].count;
      return;
    case Op::Type::kJoin:
      BeginJoin(rank, op);
      if (op.nonblocking) return thread.nonblocking_joins.push_back(op.group);
      return Await(rank, thread, {}, {op.group});
    case Op::Type::kAwait:
      return Await(rank, thread, std::exchange(thread.nonblocking_calls, {}),
                   std::exchange(thread.nonblocking_joins, {}));
    case Op::Type::kClose:
      return Close(rank, thread, op);
    case Op::Type::kAwaitThreads:
      thread.resumes = [&rank, &thread] {
        return std::ranges::all_of(rank.threads, [&](const auto& entry) {
          return &entry.second == &thread || entry.second.has_ended();
        });
      };
      return;
    case Op::Type::kUnmatchedCall:
      rank.process.Enter(op);
      return;
  }
}

void SimulatedJob::Call(SimulatedRank& rank, SimulatedThread& thread, const Op& op) {
  const bool uses_stream = network_.UsesNccl(op.group) && op.operation != "split";
  SimulatedWork& work = AddWork(rank, op, uses_stream ? op.stream : 0);
  Record(rank, op, work);
  while (thread.next < thread.ops.size() && thread.ops[thread.next]->launched_with_previous)
    Record(rank, *thread.ops[thread.next++], work);
  if (!uses_stream) {
    devices_.Queue(rank, work);
    if (op.nonblocking) return thread.nonblocking_calls.push_back(&work);
    return Await(rank, thread, {&work}, {});
  }
  const auto launch = [this, &rank, &work] {
    const auto is_connected = [&](const auto& transfer) { return network_.IsConnected(transfer); };
    if (!std::ranges::all_of(work.transfers, is_connected)) return false;
    devices_.Queue(rank, work);
    return true;
  };
  if (launch()) return;
  thread.resumes = launch;
  thread.seen_waiting_for = {&work};
}

void SimulatedJob::Record(SimulatedRank& rank, const Op& op, SimulatedWork& work) {
  network_.Enter(rank.rank, op, work.transfers);
  if (op.captured.empty() || !std::ranges::all_of(op.captured, &Op::is_message))
    work.sequences.push_back(rank.process.Enter(op));
  // A graph's messages are recorded one by one, since each pairs with a peer's own.
  for (Op message : op.captured) {
    if (!message.is_message()) continue;
    message.line = op.line;
    message.step = op.step;
    message.loops = op.loops;
    message.thread = op.thread;
    message.stream = op.stream;
    message.launched_with_previous = !work.sequences.empty();
    work.sequences.push_back(rank.process.Enter(message));
  }
}

void SimulatedJob::Synchronize(SimulatedRank& rank, SimulatedThread& thread, uint32_t stream) {
  std::vector<const SimulatedWork*> awaited;
  for (const auto& [number, last] : rank.last_on_stream) {
    if (last != nullptr && (stream == 0 || stream == number)) awaited.push_back(last);
  }
  thread.resumes = [awaited] { return std::ranges::all_of(awaited, &SimulatedWork::is_done); };
  if (options_.observes_synchronisation) thread.seen_waiting_for = std::move(awaited);
}

void SimulatedJob::BeginJoin(SimulatedRank& rank, const Op& op) {
  const Ranks& members = plan_.groups[op.group];
  const std::optional<uint32_t> original = plan_.traits[op.group].remakes;
  if (original == 0U) rank.process.Meet(members.size(), 1);
  pb::Group group = original ? rank.process.DescribeAgain(op.group, members, *original,
                                                          network_.UsesNccl(op.group))
                             : rank.process.Describe(op.group, members);
  if (!network_.UsesNccl(op.group)) group.set_backend(pb::Group::GLOO);
  if (const std::optional<uint32_t> parent = plan_.traits[op.group].grown_from) {
    // The old ranks derive the key from their communicator, and the new ones have only an id.
    const Ranks& old_ranks = plan_.groups[*parent];
    const uint64_t key_of_id = Mix(group.key(), "unique id");
    if (rank.rank == old_ranks.front()) rank.process.Alias(key_of_id, group.key());
    group.clear_name();
    group.clear_members();
    if (std::ranges::count(old_ranks, rank.rank) > 0) {
      group.set_parent(*parent);
    } else {
      group.set_key(key_of_id);
      group.set_awaits_alias(true);
    }
  }
  rank.process.Announce(std::move(group), members);
  rank.process.BeginJoin(op);
  rank.joined.insert(op.group);
}

void SimulatedJob::Await(SimulatedRank& rank, SimulatedThread& thread,
                         const std::vector<SimulatedWork*>& calls,
                         const std::vector<uint32_t>& joins) {
  for (const SimulatedWork* call : calls) {
    if (!call->op->is_nonblocking_split()) thread.seen_waiting_for.push_back(call);
  }
  thread.resumes = [this, &rank, calls, joins] {
    for (const SimulatedWork* call : calls) {
      if (FailIfHopeless(rank, *call) || !call->is_done()) return false;
    }
    for (const uint32_t group : joins) {
      const auto has_joined = [&](Rank member) { return ranks_[member].joined.contains(group); };
      if (!std::ranges::all_of(plan_.groups[group], has_joined)) return false;
    }
    for (const uint32_t group : joins) rank.process.EndJoin(group);
    return true;
  };
}

// Gloo raises where NCCL hangs.
bool SimulatedJob::FailIfHopeless(SimulatedRank& rank, const SimulatedWork& call) {
  if (call.ends_at || network_.UsesNccl(call.op->group)) return false;
  const bool peer_is_gone = std::ranges::any_of(*call.transfers.front().matched->members,
                                                [&](Rank member) { return ranks_[member].ended; });
  if (!peer_is_gone && now_ - call.entered_at < options_.timeout) return false;
  rank.process.EndGap();
  rank.process.Fail(call.sequences.front());
  rank.process.Raise("RuntimeError", peer_is_gone ? "Connection closed by peer" : "Timed out",
                     call.op->line);
  Exit(rank, 1);
  return true;
}

void SimulatedJob::Close(SimulatedRank& rank, SimulatedThread& thread, const Op& op) {
  const bool waits_for_peers = network_.UsesNccl(op.group) && op.operation != "abort";
  const SimulatedRank::LiveGraphs& graphs = rank.graphs[op.group];
  rank.closed.insert(op.group);
  rank.process.BeginClose(op, graphs.count, graphs.line, waits_for_peers);
  thread.resumes = [this, &rank, &op, &graphs, waits_for_peers] {
    const SimulatedWork* last = rank.last_in_communicator[op.group];
    const auto is_awaited = [&](Rank peer) {
      return peer / options_.ranks_per_host == rank.rank / options_.ranks_per_host &&
             !ranks_[peer].ended && !ranks_[peer].closed.contains(op.group);
    };
    if (graphs.count > 0) return false;
    if (waits_for_peers && ((last != nullptr && !last->is_done()) ||
                            std::ranges::any_of(plan_.groups[op.group], is_awaited)))
      return false;
    rank.process.EndClose(op.group);
    return true;
  };
}

SimulatedWork& SimulatedJob::AddWork(SimulatedRank& rank, const Op& op, uint32_t stream) {
  rank.all_work.push_back({&op, stream, now_});
  return *rank.unfinished.emplace_back(&rank.all_work.back());
}

void SimulatedJob::Exit(SimulatedRank& rank, uint32_t code) {
  rank.ended = true;
  rank.succeeded = code == 0;
  network_.Disconnect(rank.rank);
  rank.process.EndGap();
  rank.process.Exit(code);
}

void SimulatedJob::Die(SimulatedRank& rank, uint32_t signal) {
  rank.ended = true;
  network_.Disconnect(rank.rank);
  rank.process.EndGap();
  rank.process.Die(signal);
}

}  // namespace lockstep::testing
