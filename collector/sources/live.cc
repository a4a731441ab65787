#include "collector/sources/live.h"

#include <chrono>
#include <system_error>
#include <unordered_map>

#include "proto/format.h"
#include "proto/listener.h"
#include "proto/trace_writer.h"

namespace lockstep {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

// Senders report about this often, so checking more often would find nothing sooner.
constexpr Micros kCheckInterval = 25 * kMillisecond;
constexpr Micros kTimerInterval = 60 * kMillisecond;
constexpr Micros kIdleInterval = kSecond;
constexpr Micros kResendInterval = 500 * kMillisecond;
constexpr Micros kLongestBacklog = 5 * kSecond;
constexpr size_t kFullBlockBytes = kMaxBlockBytes / 2;

template <typename Clock>
Micros Read() {
  return std::chrono::duration_cast<microseconds>(Clock::now().time_since_epoch()).count();
}

}  // namespace

struct LiveCollector::State {
  struct Peer {
    std::string route;
    Micros resend_asked_at = 0;
    Micros report_interval = 0;
  };

  State(const LiveOptions& options, std::function<void(const std::string&)> complain)
      : options(options),
        complain(std::move(complain)),
        listener(options.endpoint),
        engine(options.settings) {
    if (!options.trace_dir) return;
    pb::Block preamble;
    preamble.mutable_settings()->set_stall_after_ms(options.settings.stall_after / kMillisecond);
    for (const std::string& site : options.settings.ignored_sites) {
      preamble.mutable_settings()->add_ignored_sites(site);
    }
    writer.emplace(*options.trace_dir, "collector", TraceOrigin::kCollector);
    writer->set_preamble(std::move(preamble));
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

  void Receive() {
    Listener::Message message;
    const Micros until = Now() + 4 * kCheckInterval;
    size_t bytes = 0;
    for (uint32_t count = 1; bytes < kFullBlockBytes && listener.Receive(message); ++count) {
      for (const std::string& batch : message.upload.batches()) {
        bytes += batch.size();
        Take(message.peer, batch);
      }
      if (!message.upload.query().empty())
        queries.push_back({message.peer, message.upload.query()});
      if (count % 256 == 0 && Now() > until) return NoteBacklog();
    }
    if (bytes >= kFullBlockBytes) return NoteBacklog();
    caught_up_at = checked_at;
  }

  void NoteBacklog() {
    if (caught_up_at == 0) caught_up_at = checked_at;
    if (checked_at - caught_up_at < kLongestBacklog) return;
    ComplainOnce(fell_behind,
                 "the collector cannot keep up, so findings come late; the job is not slowed");
  }

  void Take(const std::string& route, const std::string& batch) {
    Engine::Receipt receipt;
    try {
      receipt = engine.Ingest(batch);
    } catch (const InputError& error) {
      return ComplainOnce(refused_format, error.what());
    }
    if (receipt.process_id == 0) return;
    Peer& peer = peers[receipt.process_id];
    peer.route = route;

    using Outcome = Engine::Receipt::Outcome;
    pb::Command command;
    if (receipt.outcome == Outcome::kRead || receipt.outcome == Outcome::kMalformed) {
      if (writer) block.add_batches(batch);
    }
    if (peer.report_interval != engine.report_interval()) {
      peer.report_interval = engine.report_interval();
      command.set_report_every_ms(peer.report_interval / kMillisecond);
      Send(receipt.process_id, command);
    }
    if (receipt.has_ended) {
      ended.push_back(receipt.process_id);
    } else if (receipt.outcome == Outcome::kOutOfTurn &&
               checked_at - peer.resend_asked_at >= kResendInterval) {
      peer.resend_asked_at = checked_at;
      command.set_resend_from(receipt.next_number);
      Send(receipt.process_id, command);
    }
  }

  void Store() {
    if (writer) {
      writer->set_byte_limit(options.trace_bytes_per_rank * std::max<uint64_t>(engine.ranks(), 1));
      try {
        writer->Write(block, true);
      } catch (const std::system_error& error) {
        ComplainOnce(write_failed,
                     std::string("the trace is incomplete: cannot write ") + error.what());
      }
    }
    block.Clear();
    // Only now: a sender that is not answered writes its records to a file itself.
    pb::Command command;
    command.set_received_end(1);
    for (const uint64_t process : ended) {
      Send(process, command);
      peers.erase(process);
    }
    ended.clear();
  }

  void Send(uint64_t process, pb::Command& command) {
    command.set_process_id(process);
    pb::Download download;
    *download.add_commands() = command;
    if (const auto peer = peers.find(process); peer != peers.end())
      listener.Send(peer->second.route, download);
  }

  void ComplainOnce(bool& done, const std::string& text) const {
    if (!std::exchange(done, true)) complain(text);
  }

  const LiveOptions options;
  const std::function<void(const std::string&)> complain;
  const Micros clock_offset = Read<std::chrono::system_clock>() - Read<steady_clock>();

  Listener listener;
  Engine engine;
  std::optional<TraceWriter> writer;
  std::unordered_map<uint64_t, Peer> peers;
  std::vector<uint64_t> ended;
  pb::Block block;
  std::vector<Query> queries;
  Micros checked_at = 0;
  Micros caught_up_at = 0;
  bool fell_behind = false;
  bool write_failed = false;
  bool refused_format = false;
};

LiveCollector::LiveCollector(const LiveOptions& options,
                             std::function<void(const std::string&)> complain)
    : state_(std::make_unique<State>(options, std::move(complain))) {}

LiveCollector::~LiveCollector() = default;

std::string LiveCollector::address() const { return state_->listener.address(); }

const Engine& LiveCollector::engine() const { return state_->engine; }

Micros LiveCollector::now() const { return state_->checked_at; }

std::vector<Finding> LiveCollector::Poll(int wake_descriptor) {
  State& state = *state_;
  const bool has_notice = state.block.aborted() || state.block.interrupted_by() != 0;
  const Micros interval = state.engine.HasTimersRunning() ? kTimerInterval : kIdleInterval;
  if (!has_notice && !state.Wait(wake_descriptor, state.checked_at + interval, true)) {
    state.Wait(wake_descriptor, state.checked_at + kCheckInterval, false);
  }
  state.checked_at = state.Now();
  state.block.set_time_us(state.checked_at);
  state.engine.SetTime(state.checked_at);
  state.queries.clear();
  state.Receive();
  if (state.block.interrupted_by() != 0) state.engine.Interrupt(state.block.interrupted_by());
  if (state.block.aborted()) state.engine.Freeze();
  state.Store();
  return state.engine.Check();
}

std::vector<Finding> LiveCollector::Conclude() { return state_->engine.Conclude(); }

const std::vector<LiveCollector::Query>& LiveCollector::queries() const { return state_->queries; }

void LiveCollector::Answer(const Query& query, std::string answer) {
  pb::Download download;
  download.set_answer(std::move(answer));
  state_->listener.Send(query.peer, download);
}

Refusals LiveCollector::refusals() const { return state_->listener.refusals(); }

Micros LiveCollector::backlog() const { return state_->checked_at - state_->caught_up_at; }

void LiveCollector::NoteInterruption(uint32_t signal) { state_->block.set_interrupted_by(signal); }

void LiveCollector::NoteAbort() { state_->block.set_aborted(true); }

void LiveCollector::RequestStacks(const std::vector<uint64_t>& processes) {
  pb::Command command;
  command.set_send_stacks(true);
  for (const uint64_t process : processes) state_->Send(process, command);
}

void LiveCollector::EndProcesses() {
  pb::Command command;
  command.set_end_process(true);
  for (const uint64_t process : state_->engine.LiveProcesses()) state_->Send(process, command);
}

}  // namespace lockstep
