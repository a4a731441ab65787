#include "interpose/sender/translator.h"

#include <algorithm>
#include <utility>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kLargeBatchBytes = size_t{64} << 10;

}  // namespace

Translator::Translator(uint64_t process_id, pb::Process process, uint64_t started_ns, BatchLog& log)
    : started_ns_(started_ns), log_(log), encoder_(process_id, std::move(process)) {}

uint64_t Translator::Micros(uint64_t time_ns) const {
  return (std::max(time_ns, started_ns_) - started_ns_) / 1000;
}

void Translator::OnEvent(const EventCursor& event) {
  if (const auto call = event.As<Entered>()) {
    Enter(*call, event.TailAfter<Entered>());
  } else if (const auto work = event.As<WorkSettled>()) {
    samples_.BeforeFinish(work->time_ns);
    open_.SettleWork(work->work, work->outcome, Micros(work->time_ns));
  } else if (const auto range = event.As<GroupSettled>()) {
    samples_.BeforeFinish(range->time_ns);
    open_.SettleLaunches(*range, Micros(range->time_ns));
    progress_.OnSettled(range->group, Micros(range->time_ns));
  } else if (const auto ordered = event.As<LaunchOrdered>()) {
    progress_.OnOrdered(ordered->call, event.TailAfter<LaunchOrdered>());
  } else if (const auto reached = event.As<LaunchReached>()) {
    progress_.OnReached(reached->call, reached->started != 0);
  } else if (const auto settled = event.As<CallSettled>()) {
    samples_.BeforeFinish(settled->time_ns);
    open_.Settle(settled->call, settled->outcome, Micros(settled->time_ns));
  } else if (const auto added = event.As<WorkAdded>()) {
    open_.AddWork(added->call, added->work, Micros(complete_to_ns_));
  } else if (const auto backward = event.As<BackwardStarted>()) {
    last_backward_ = backward->site;
    calls_in_last_backward_ = 0;
  } else if (const auto sampled = event.As<Sampled>()) {
    samples_.Add(*sampled);
  } else if (const auto signal = event.As<SignalSent>()) {
    pb::Record record;
    record.mutable_signal_sent()->set_pid(signal->pid);
    record.mutable_signal_sent()->set_signal(signal->signal);
    Add(std::move(record), signal->time_ns);
  }
}

void Translator::Enter(const Entered& call, std::span<const uint64_t> tail) {
  if (!call.facts.launched_with_previous) CutIfLarge();
  samples_.BeforeEntry(call.time_ns, open_.has_launches());
  const uint64_t time_us = Micros(call.time_ns);
  open_.Open(call, kinds_.Enter(call, tail, time_us), time_us);
  calls_in_last_backward_ += call.facts.in_backward;
}

void Translator::OnNote(Note note, uint64_t time_ns) {
  std::visit(
      [&](auto& body) {
        if constexpr (requires { stacks_.Define(std::move(body)); }) {
          stacks_.Define(std::move(body));
        } else if constexpr (requires { samples_.Define(std::move(body)); }) {
          samples_.Define(std::move(body));
        } else {
          CutIfLarge();
          pb::Record record;
          Convert(body, record);
          Add(std::move(record), time_ns);
        }
      },
      note);
}

void Translator::OnGap(uint64_t calls, uint64_t time_ns) {
  open_.ForgetAll();
  blocked_.clear();
  last_backward_.reset();
  pb::Record record;
  record.mutable_gap()->set_calls(calls);
  Add(std::move(record), time_ns);
}

void Translator::OnLastingWaits(const std::set<Wait>& waits, uint64_t time_ns) {
  decltype(blocked_) now;
  for (const Wait& wait : waits) {
    if (const auto call = open_.AwaitedBy(wait.target, wait.thread))
      now.emplace(*call, wait.thread,
                  (wait.target & ThreadSlot::kKindMask) == ThreadSlot::kForLaunches);
  }
  const auto report = [&](const auto& blocked, bool released) {
    const auto& [sequence, thread, synchronizing] = blocked;
    pb::Record record;
    record.mutable_blocked()->set_sequence(sequence);
    record.mutable_blocked()->set_thread(thread);
    record.mutable_blocked()->set_synchronizing(synchronizing);
    record.mutable_blocked()->set_released(released);
    Add(std::move(record), time_ns);
  };
  for (const auto& blocked : blocked_) {
    if (!now.contains(blocked) && open_.HasSequence(std::get<0>(blocked))) report(blocked, true);
  }
  for (const auto& blocked : now) {
    if (!blocked_.contains(blocked)) report(blocked, false);
  }
  blocked_ = std::move(now);
}

void Translator::Add(pb::Record record, uint64_t time_ns) {
  record.set_time_us(Micros(time_ns));
  encoder_.Add(std::move(record));
}

// In the middle of a poll, a batch can vouch for no later time than the previous one did.
void Translator::CutIfLarge() {
  if (encoder_.pending_bytes() > kLargeBatchBytes || kinds_.full()) {
    CutBatch(complete_to_ns_, gpu_polled_ns_);
  }
}

void Translator::CutBatch(uint64_t complete_to_ns, uint64_t gpu_polled_ns) {
  complete_to_ns_ = std::max(complete_to_ns_, complete_to_ns);
  gpu_polled_ns_ = gpu_polled_ns;
  const bool lags = gpu_polled_ns != 0 && gpu_polled_ns < complete_to_ns_;
  log_.Add(
      encoder_.Take(Micros(complete_to_ns_), lags ? (complete_to_ns_ - gpu_polled_ns) / 1000 : 0));
  if (!kinds_.full()) return;
  kinds_.Forget();
  samples_.Forget();
}

void Translator::Convert(const note::Identity& from, pb::Record& record) {
  pb::Identity& identity = *record.mutable_identity();
  if (from.rank) identity.set_rank(*from.rank);
  identity.set_world_size(from.world_size);
  identity.set_source(ValidUtf8(from.source));
  identity.set_job(ValidUtf8(from.job));
  identity.set_restart_count(from.restart_count);
  identity.set_max_restarts(from.max_restarts);
  identity.set_job_is_allocation(from.job_is_allocation);
  identity.set_launch(ValidUtf8(from.launch));
  identity.set_torch_version(ValidUtf8(from.torch_version));
  identity.set_script(ValidUtf8(from.script));
  identity.set_scheduler_id(ValidUtf8(from.scheduler_id));
}

void Translator::Convert(const note::Group& from, pb::Record& record) {
  has_groups_ = true;
  has_nccl_ |= from.backend == Backend::kNccl || from.backend == Backend::kTorchNccl;
  pb::Group& group = *record.mutable_group();
  group.set_id(from.id);
  group.set_backend(static_cast<pb::Group::Backend>(from.backend));
  group.set_key(from.key);
  group.set_generation(from.generation);
  group.set_name(ValidUtf8(from.label.name));
  group.set_rank(from.rank);
  group.set_size(from.size);
  group.set_whole_world(from.label.whole_world);
  group.mutable_members()->Add(from.label.members.begin(), from.label.members.end());
  if (from.parent) group.set_parent(*from.parent);
  group.set_timeout_ms(from.label.timeout_ms);
  group.set_ambiguous(from.ambiguous);
  group.set_store_host(ValidUtf8(from.store_host));
  for (const std::string& prefix : from.store_prefixes) group.add_store_prefixes(ValidUtf8(prefix));
  group.set_description(ValidUtf8(from.label.description, kMaxLabelBytes));
  group.set_awaits_alias(from.awaits_alias);
  if (from.backend == Backend::kTorchNccl) *group.mutable_stack() = stacks_.Convert(from.stack);
}

void Translator::Convert(const note::GroupAlias& from, pb::Record& record) {
  record.mutable_group_alias()->set_key(from.key);
  record.mutable_group_alias()->set_same_as(from.same_as);
}

void Translator::Convert(const note::Join& from, pb::Record& record) {
  joining_.insert(from.group);
  pb::Join& join = *record.mutable_join();
  join.set_group(from.group);
  join.set_thread(from.thread);
  *join.mutable_stack() = stacks_.Convert(from.stack);
  if (from.peer) join.set_peer(*from.peer);
  join.set_nonblocking(from.nonblocking);
}

void Translator::Convert(const note::JoinEnd& from, pb::Record& record) {
  joining_.erase(from.group);
  record.mutable_join_end()->set_group(from.group);
  record.mutable_join_end()->set_failed(from.failed);
}

void Translator::Convert(const note::Close& from, pb::Record& record) {
  if (from.aborted) open_.ForgetGroup(from.group);  // Its markers will fire without success.
  pb::Close& close = *record.mutable_close();
  close.set_group(from.group);
  close.set_aborted(from.aborted);
  *close.mutable_stack() = stacks_.Convert(from.stack);
  if (const auto& handled = from.handled) {
    close.mutable_handled()->set_type(ValidUtf8(handled->type));
    close.mutable_handled()->set_message(ValidUtf8(handled->message));
    *close.mutable_handled()->mutable_stack() = stacks_.Convert(CallStack{{handled->raised_at}});
  }
  if (!from.thread) return;
  closing_.insert(from.group);
  close.set_thread(*from.thread);
  close.set_operation(ValidUtf8(from.operation));
  close.set_live_graphs(from.live_graphs);
  if (from.live_graphs > 0) *close.mutable_graph_stack() = stacks_.Convert(from.graph_stack);
  close.set_waits_for_host_peers(from.waits_for_host_peers);
}

void Translator::Convert(const note::CloseEnd& from, pb::Record& record) {
  closing_.erase(from.group);
  record.mutable_close_end()->set_group(from.group);
}

void Translator::Convert(const note::DeviceFault& from, pb::Record& record) {
  open_.OnDeviceFault();
  pb::DeviceFault& fault = *record.mutable_device_fault();
  fault.set_code(from.code);
  fault.set_name(ValidUtf8(from.name));
  if (from.device) fault.set_device(*from.device);
}

void Translator::Convert(const note::Stacks& from, pb::Record& record) {
  pb::Stacks& stacks = *record.mutable_stacks();
  for (const note::SampledThread& sample : from.threads) {
    pb::Stacks::Thread& thread = *stacks.add_threads();
    thread.set_thread(sample.thread);
    thread.set_main(sample.main);
    thread.set_activity(ValidUtf8(sample.activity));
    *thread.mutable_stack() = stacks_.Convert(sample);
  }
}

void Translator::Convert(const note::Exception& from, pb::Record& record) {
  pb::Exception& exception = *record.mutable_exception();
  exception.set_type(ValidUtf8(from.type));
  exception.set_message(ValidUtf8(from.message));
  *exception.mutable_stack() = stacks_.Convert(from.stack);
  if (!last_backward_) return;
  *exception.mutable_last_backward() = stacks_.Convert(*last_backward_);
  exception.set_calls_in_last_backward(calls_in_last_backward_);
}

void Translator::Convert(const note::CurrentTest& from, pb::Record& record) {
  record.mutable_current_test()->set_name(ValidUtf8(from.name));
  record.mutable_current_test()->set_inherited(from.inherited);
}

void Translator::Convert(const note::GuardStop& from, pb::Record& record) {
  pb::GuardStop& stop = *record.mutable_guard_stop();
  stop.set_group(from.group);
  stop.set_position(from.position);
  stop.set_reason(static_cast<pb::GuardStop::Reason>(from.reason));
  stop.set_key_name(ValidUtf8(from.key_name));
}

void Translator::Convert(const note::Limitation& from, pb::Record& record) {
  record.mutable_limitation()->set_text(ValidUtf8(from.text));
}

void Translator::Convert(const note::Unseen& from, pb::Record& record) {
  record.mutable_unseen()->set_library(ValidUtf8(from.library));
}

}  // namespace lockstep
