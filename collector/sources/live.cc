#include "collector/sources/live.h"

#include <chrono>
#include <utility>

#include "collector/guard/service.h"
#include "collector/model/model.h"
#include "collector/sources/common/notices.h"
#include "collector/sources/health.h"
#include "collector/sources/huge_pages.h"
#include "collector/sources/live_trace.h"
#include "collector/sources/peers.h"
#include "proto/format.h"
#include "proto/listener.h"
#include "proto/stream_decoder.h"

namespace lockstep {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::steady_clock;
using Trouble = CollectorHealth::Trouble;

constexpr Micros kCheckInterval = 25 * kMillisecond;
// Senders report at the same moments, so the first message announces the others.
constexpr Micros kWaitForOtherSenders = 3 * kMillisecond;
constexpr Micros kResendInterval = 500 * kMillisecond;
constexpr Micros kRepeatEndOrderAfter = kSecond;
constexpr Micros kBacklogThatHidesSenders = 2 * kSecond;
constexpr size_t kHeartbeatBytes = 40;
constexpr size_t kMaxQueries = 256;
constexpr size_t kProcessesWorthHugePages = 2048;
// In one turn. One node of a job is enough to tell of a signal.
constexpr int kMaxInterruptions = 16;
constexpr size_t kFullBlockBytes = kMaxBlockBytes / 2;

template <typename Clock>
Micros Read() {
  return std::chrono::duration_cast<microseconds>(Clock::now().time_since_epoch()).count();
}

}  // namespace

struct LiveCollector::State {
  State(const LiveOptions& options, std::function<void(const std::string&)> complain)
      : options(options),
        health(options.max_memory_bytes, std::move(complain)),
        listener(options.endpoints.front()),
        engine(options.settings) {
    engine.ExpectResends();
    for (size_t i = 1; i < options.endpoints.size(); ++i) listener.Listen(options.endpoints[i]);
    for (const Endpoint& endpoint : options.endpoints) guard.CollectorListensOn(endpoint);
  }

  // Unix time that a step of the system's clock does not move.
  Micros Now() const { return Read<steady_clock>() + clock_offset; }

  // True if the descriptor is readable.
  bool Wait(int wake_descriptor, Micros until, bool for_messages) {
    std::array items{zmq::pollitem_t{nullptr, wake_descriptor, ZMQ_POLLIN, 0},
                     zmq::pollitem_t{listener.socket().handle(), 0, ZMQ_POLLIN, 0}};
    const auto timeout =
        std::chrono::ceil<milliseconds>(microseconds(std::max<Micros>(until - Now(), 0)));
    zmq_poll(items.data(), for_messages ? 2 : 1, timeout.count());  // A signal only cuts it short.
    return items[0].revents != 0;
  }

  // True if nothing is left waiting.
  bool Receive() {
    Listener::Message message;
    const Micros began_at = Now();
    size_t bytes = 0;
    for (uint32_t count = 1; bytes < kFullBlockBytes && listener.Receive(message); ++count) {
      bytes += Take(message);
      // Somebody is waiting for the answer to a query.
      const Micros longest = std::max((queries.empty() ? 4 : 1) * kCheckInterval, check_took);
      if (count % 256 == 0 && Now() - began_at > longest) return false;
    }
    return bytes < kFullBlockBytes;
  }

  void Expect(std::span<const std::string* const> batches) {
    if (!engine.model().ExceedsCache()) return;
    std::array<uint64_t, Engine::kBatchesExpectedTogether> processes{};
    for (size_t index = 0; index < std::min(batches.size(), processes.size()); ++index) {
      if (batches[index]->size() <= kHeartbeatBytes) continue;
      processes[index] = PeekProcessId(*batches[index]);
      if (const Peers::Peer* peer = peers.Find(processes[index])) PrefetchBytes(peer, sizeof *peer);
    }
    engine.Expect(processes);
  }

  size_t Take(const Listener::Message& message) {
    const pb::Upload& upload = message.upload;
    if (!upload.query().empty() && queries.size() < kMaxQueries)
      queries.push_back({message.peer, upload.query()});
    if (upload.has_collector() && !upload.relayed()) named_collector = upload.collector();
    if (upload.wants_guard() != 0) guard.Answer(message, listener);
    size_t bytes = 0;
    const std::span<const std::string* const> batches(upload.batches().data(),
                                                      upload.batches().size());
    for (size_t index = 0; index < batches.size(); ++index) {
      if (index % Engine::kBatchesExpectedTogether == 0) Expect(batches.subspan(index));
      const std::string& batch = *batches[index];
      bytes += batch.size();
      if (health.is_full()) {
        ++health.refused.over_capacity;
      } else if (batch.size() > kMaxBatchBytes) {
        ++health.refused.oversized;
      } else {
        Take(message, batch);
      }
    }
    if (upload.interrupted_by() != 0 && block.interruptions_size() < kMaxInterruptions) {
      pb::Block::Interruption& interruption = *block.add_interruptions();
      interruption.set_signal(upload.interrupted_by());
      for (const uint64_t process : peers.ProcessesBehind(message.peer))
        interruption.add_processes(process);
    }
    return bytes;
  }

  void Take(const Listener::Message& message, const std::string& batch) {
    Engine::Receipt receipt;
    try {
      receipt = engine.Ingest(batch);
    } catch (const InputError& error) {
      return health.Complain(Trouble::kFormat, error.what());
    }
    using Outcome = Engine::Receipt::Outcome;
    if (receipt.outcome == Outcome::kMalformed) ++health.refused.malformed;
    if (receipt.process_id == 0) return;
    Peers::Peer& peer = peers.HeardFrom(receipt.process_id, message, checked_at);

    pb::Command command;
    if (receipt.outcome == Outcome::kRead || receipt.outcome == Outcome::kMalformed) {
      if (trace) AppendBatch(block_batches, batch);
    }
    if (peer.report_interval != engine.report_interval()) {
      peer.report_interval = engine.report_interval();
      command.set_report_every_ms(peer.report_interval / kMillisecond);
      peers.Queue(receipt.process_id, command);
    }
    if (!peer.is_asked_to_fold &&
        std::max<uint64_t>(receipt.world_size, engine.model().live_processes) >
            options.fold_above_ranks) {
      peer.is_asked_to_fold = true;
      command.set_fold(true);
      peers.Queue(receipt.process_id, command);
    }
    // The order is lost if the connection was down.
    if (peer.end_ordered_at && checked_at - *peer.end_ordered_at >= kRepeatEndOrderAfter) {
      peer.end_ordered_at = checked_at;
      command.set_end_process(true);
      peers.Queue(receipt.process_id, command);
    }
    if (receipt.has_ended) {
      peer.has_ended = true;
      ended.push_back(receipt.process_id);
    } else if (receipt.outcome == Outcome::kOutOfTurn &&
               checked_at - peer.resend_asked_at >= kResendInterval) {
      peer.resend_asked_at = checked_at;
      command.set_resend_from(receipt.next_number);
      peers.Queue(receipt.process_id, command);
    }
  }

  void Store() {
    pb::Block finished = std::exchange(block, {});
    if (trace) trace->Add(std::move(finished), block_batches, engine.ranks());
    block_batches.clear();
    pb::Command command;
    command.set_received_end(1);
    for (const uint64_t process : std::exchange(ended, {})) peers.Queue(process, command);
    peers.Flush(listener);
    peers.Prune(checked_at);
  }

  void PassOnRequests() {
    for (const auto& [process, counts_at] : engine.requests()) {
      pb::Command command;
      if (counts_at) {
        command.set_send_counts_at(*counts_at);
      } else {
        command.set_report_now(true);
      }
      peers.Queue(process, command);
    }
    peers.Flush(listener);
  }

  const LiveOptions options;
  CollectorHealth health;
  const Micros clock_offset = Read<std::chrono::system_clock>() - Read<steady_clock>();

  Listener listener;
  GuardService guard;
  Engine engine;
  std::optional<LiveTrace> trace;
  Peers peers;
  HugePages huge_pages;
  std::optional<pb::CollectorAddress> named_collector;
  std::vector<uint64_t> ended;
  pb::Block block;
  std::string block_batches;
  std::vector<Query> queries;
  Micros checked_at = 0;
  Micros check_took = 0;  // Reading gets at least as long.
};

LiveCollector::LiveCollector(const LiveOptions& options,
                             std::function<void(const std::string&)> complain)
    : state_(std::make_unique<State>(options, std::move(complain))) {}

LiveCollector::~LiveCollector() = default;

void LiveCollector::Listen(const Endpoint& endpoint) {
  state_->listener.Listen(endpoint);
  state_->guard.CollectorListensOn(endpoint);
}

void LiveCollector::KeepTrace(const std::filesystem::path& directory, uint64_t bytes_per_rank) {
  state_->trace.emplace(directory, state_->options.settings, bytes_per_rank, state_->health);
}

void LiveCollector::FinishTrace() {
  if (state_->trace) state_->trace->Finish();
}

std::optional<pb::CollectorAddress> LiveCollector::TakeCollectorAddress() {
  return std::exchange(state_->named_collector, std::nullopt);
}

std::string LiveCollector::address() const { return state_->listener.address(); }

const Engine& LiveCollector::engine() const { return state_->engine; }

Micros LiveCollector::now() const { return state_->checked_at; }

std::vector<Finding> LiveCollector::Poll(int wake_descriptor) {
  State& state = *state_;
  const bool has_notice =
      !state.block.aborted_attempts().empty() || state.block.interrupted_by() != 0;
  const Micros due_at = state.checked_at + state.engine.LongestPause();
  if (!has_notice && !state.Wait(wake_descriptor, due_at, true) && state.Now() < due_at) {
    const Micros gathered_at = backlog() > 0 ? 0 : state.Now() + kWaitForOtherSenders;
    state.Wait(wake_descriptor, std::max(state.checked_at + kCheckInterval, gathered_at), false);
  }
  state.checked_at = state.Now();
  state.block.set_time_us(state.checked_at);
  state.engine.SetTime(state.checked_at);
  state.queries.clear();
  const bool caught_up = state.Receive();
  state.health.Review(state.checked_at, caught_up, state.listener);
  state.block.set_is_behind(backlog() >= kBacklogThatHidesSenders);
  ApplyNotices(state.block, state.engine);
  state.Store();
  if (state.engine.model().live_processes > kProcessesWorthHugePages) state.huge_pages.Extend();
  const Micros read_until = state.Now();
  std::vector<Finding> changes = state.engine.Check();
  state.check_took = state.Now() - read_until;
  state.PassOnRequests();
  return changes;
}

std::vector<Finding> LiveCollector::Conclude() { return state_->engine.Conclude(); }

const std::vector<LiveCollector::Query>& LiveCollector::queries() const { return state_->queries; }

void LiveCollector::Answer(const Query& query, std::string answer) {
  pb::Download download;
  download.set_answer(std::move(answer));
  state_->listener.Send(query.peer, download);
}

Refusals LiveCollector::refusals() const {
  Refusals all = state_->listener.refusals();
  all.malformed += state_->health.refused.malformed;
  all.oversized += state_->health.refused.oversized;
  all.over_capacity += state_->health.refused.over_capacity + engine().model().over_budget;
  return all;
}

Micros LiveCollector::backlog() const { return state_->health.backlog(); }

void LiveCollector::NoteInterruption(uint32_t signal) { state_->block.set_interrupted_by(signal); }

void LiveCollector::NoteAbort(uint32_t attempt_serial) {
  const std::vector<uint64_t> processes = engine().ProcessesOf(attempt_serial);
  if (!processes.empty()) state_->block.add_aborted_attempts(processes.back());
}

void LiveCollector::NoteAbortOfAll() { state_->block.set_aborted(true); }

void LiveCollector::RequestStacks(const std::vector<uint64_t>& processes) {
  pb::Command command;
  command.set_send_stacks(true);
  for (const uint64_t process : processes) state_->peers.Queue(process, command);
  state_->peers.Flush(state_->listener);
}

bool LiveCollector::WantsAbort(uint32_t attempt_serial) const {
  return std::ranges::any_of(engine().ProcessesOf(attempt_serial), [&](uint64_t process) {
    const Peers::Peer* peer = state_->peers.Find(process);
    return peer != nullptr && peer->wants_abort;
  });
}

void LiveCollector::EndJob(uint32_t attempt_serial) {
  std::vector<std::string> summaries;
  for (const Finding& finding : engine().MakeReport().findings) {
    if (finding.attempt_serial == attempt_serial && finding.severity == Severity::kError)
      summaries.push_back(finding.summary);
  }
  pb::Command command;
  command.set_end_process(true);
  for (const uint64_t process : engine().ProcessesOf(attempt_serial)) {
    Peers::Peer* peer = state_->peers.Find(process);
    if (peer == nullptr) continue;
    if (peer->wants_abort) peer->end_ordered_at = now();
    pb::Download* download = state_->peers.Queue(process, command);
    download->mutable_summaries()->Assign(summaries.begin(), summaries.end());
  }
  state_->peers.Flush(state_->listener);
}

bool LiveCollector::HasOtherLocalJob(const std::vector<uint32_t>& attempt_serials) const {
  bool has_other = false;
  for (const Process& process : engine().model().processes) {
    const Peers::Peer* peer = state_->peers.Find(process.id);
    if (process.attempt == nullptr || peer == nullptr || peer->relayed) continue;
    if (std::ranges::count(attempt_serials, process.attempt->serial) > 0) return false;
    has_other |= !process.end;
  }
  return has_other;
}

}  // namespace lockstep
