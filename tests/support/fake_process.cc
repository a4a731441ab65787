#include "tests/support/fake_process.h"

#include <algorithm>

namespace lockstep::testing {
namespace {

FakeProcess::Options WithPid(FakeProcess::Options options) {
  if (options.pid == 0) options.pid = 100'000 * (options.restart_count + 1) + options.rank;
  return options;
}

pb::Process ProcessOf(const FakeProcess::Options& options) {
  pb::Process process;
  process.set_host(options.host);
  process.set_pid(options.pid);
  process.add_ancestors(options.parent_pid);
  process.set_started_at_us(options.started_unix_us + options.clock_step);
  process.set_started_monotonic_us(options.started_monotonic_us);
  return process;
}

pb::Stack StackAt(uint32_t line, const std::vector<uint32_t>& loops = {},
                  const std::vector<Callee>& callees = {}) {
  pb::Stack stack;
  pb::Frame& library = *stack.add_frames();
  library.set_file("/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py");
  library.set_line(2900);
  library.set_function("wrapper");
  for (const Callee& callee : callees) {
    pb::Frame& frame = *stack.add_frames();
    frame.set_file(callee.file);
    frame.set_line(callee.line);
    frame.set_function(callee.function);
  }
  pb::Frame& own = *stack.add_frames();
  own.set_file("/job/train.py");
  own.set_line(line);
  own.set_function("train");
  own.set_source("code_of_line(" + std::to_string(line) + ")");
  own.mutable_loops()->Add(loops.begin(), loops.end());
  return stack;
}

pb::Stack StackOf(const Op& call) {
  pb::Stack stack = StackAt(call.line, call.loops, call.callees);
  pb::Frame& own = *stack.mutable_frames()->rbegin();
  if (call.outline) own.mutable_outline()->ParseFromString(*call.outline);
  if (call.thread_entry.empty()) return stack;
  own.set_function(call.thread_entry);
  stack.add_frames()->set_file("/env/lib/python3.12/threading.py");
  return stack;
}

Rank IndexOf(const Ranks& members, Rank rank) {
  return std::ranges::find(members, rank) - members.begin();
}

uint64_t HashArguments(uint64_t seed, const Op& op) {
  seed = Mix(Mix(Mix(Mix(seed, op.operation), op.dtype), op.reduction), op.count);
  for (const uint64_t count : op.send_counts) seed = Mix(seed, count);
  for (const uint64_t count : op.receive_counts) seed = Mix(seed, count);
  return Mix(Mix(seed, op.peer), op.root.value_or(-1));
}

void DescribeGraph(const Op& launch, pb::CallKind& kind) {
  pb::CallKind::Graph& graph = *kind.mutable_graph();
  graph.set_ordinal(launch.graph_ordinal);
  for (const Op& call : launch.captured) {
    if (call.is_message()) continue;
    kind.set_count(kind.count() + 1);
    graph.set_fingerprint(HashArguments(graph.fingerprint(), call));
    graph.set_bytes(graph.bytes() + call.count * call.element_bytes());
  }
}

void DescribeArguments(const Op& op, pb::CallKind& kind) {
  kind.set_operation(op.operation);
  if (op.operation == "graph_launch") return DescribeGraph(op, kind);
  if (op.operation == "barrier" || op.operation == "split") return;
  kind.set_dtype(op.dtype);
  kind.set_element_bytes(op.element_bytes());
  if (op.send_counts.empty()) {
    kind.set_count(op.count);
    kind.mutable_shape()->add_sizes(op.count);
  }
  kind.mutable_send_counts()->Add(op.send_counts.begin(), op.send_counts.end());
  kind.mutable_receive_counts()->Add(op.receive_counts.begin(), op.receive_counts.end());
  if (op.operation.find("reduce") != std::string::npos) kind.set_reduction(op.reduction);
  if (op.root) kind.set_root(*op.root);
}

}  // namespace

FakeProcess::FakeProcess(Options options)
    : options_(WithPid(std::move(options))),
      encoder_(Mix(options_.pid, options_.host), ProcessOf(options_)) {
  pb::Record record;
  pb::Identity& identity = *record.mutable_identity();
  if (options_.world_size > 0) identity.set_rank(options_.launcher_rank.value_or(options_.rank));
  identity.set_world_size(options_.world_size);
  identity.set_source("RANK");
  identity.set_job(options_.job);
  identity.set_job_is_allocation(options_.job_is_allocation);
  identity.set_launch(options_.launch);
  identity.set_max_restarts(options_.max_restarts);
  identity.set_restart_count(options_.restart_count);
  Add(std::move(record));
}

void FakeProcess::Add(pb::Record record) {
  record.set_time_us(now_us);
  encoder_.Add(std::move(record));
}

void FakeProcess::Meet(Rank size, uint32_t generation) {
  constexpr uint32_t kFirstStoreId = 1'000'000;
  const uint32_t id = kFirstStoreId + 2 * generation;
  pb::Group store;
  store.set_id(id);
  store.set_backend(pb::Group::RENDEZVOUS);
  store.set_key(Mix(options_.store_port, "tcp"));
  store.set_generation(generation);
  store.set_rank(options_.rank);
  store.set_size(size);
  store.set_whole_world(true);
  store.set_store_host(options_.store_host);
  Announce(std::move(store), {});
  BeginJoin({.line = 5, .group = id});
  EndJoin(id);
  if (!options_.nccl) return;
  // PyTorch's default group, whose calls are recorded on its communicator.
  pb::Group wrapper = Describe(0, JobPlan(size).groups[0]);
  wrapper.set_id(id + 1);
  wrapper.set_backend(pb::Group::TORCH_NCCL);
  wrapper.set_key(Mix(options_.store_port, "default"));
  wrapper.set_generation(generation);
  wrapper.set_store_host(options_.store_host);
  Announce(std::move(wrapper), {});
  BeginJoin({.line = 5, .group = id + 1});
  EndJoin(id + 1);
}

void FakeProcess::Join(uint32_t id, const Ranks& members, uint32_t line, uint32_t generation) {
  pb::Group group = Describe(id, members);
  group.set_generation(generation);
  Announce(std::move(group), members);
  BeginJoin({.line = line, .group = id});
}

pb::Group FakeProcess::Describe(uint32_t id, const Ranks& members) const {
  pb::Group group;
  group.set_id(id);
  group.set_backend(options_.nccl ? pb::Group::NCCL : pb::Group::GLOO);
  group.set_key(options_.nccl ? Mix(id, options_.restart_count) : id);
  if (options_.store_port != 0) group.set_key(Mix(Mix(0, group.key()), options_.store_port));
  if (options_.store_port != 0 && !options_.nccl) group.set_store_host(options_.store_host);
  group.set_name(std::to_string(id));
  group.set_rank(IndexOf(members, options_.rank));
  group.set_size(members.size());
  group.set_whole_world(id == 0);
  if (id != 0) group.mutable_members()->Add(members.begin(), members.end());
  group.set_timeout_ms(options_.timeout / kMillisecond);
  return group;
}

pb::Group FakeProcess::DescribeAgain(uint32_t id, const Ranks& members, uint32_t original,
                                     bool nccl) const {
  pb::Group group = Describe(original, members);
  group.set_id(id);
  if (nccl) {
    group.set_key(Mix(group.key(), "again"));
  } else {
    group.set_generation(1);
  }
  return group;
}

void FakeProcess::Announce(pb::Group group, const Ranks& members) {
  groups_[group.id()] = members;
  if (group.backend() == pb::Group::NCCL) nccl_groups_.insert(group.id());
  pb::Record record;
  *record.mutable_group() = std::move(group);
  Add(std::move(record));
}

void FakeProcess::BeginJoin(const Op& op) {
  pb::Record record;
  pb::Join& join = *record.mutable_join();
  join.set_group(op.group);
  join.set_thread(op.thread);
  join.set_nonblocking(op.nonblocking);
  *join.mutable_stack() = StackAt(op.line);
  Add(std::move(record));
}

void FakeProcess::EndJoin(uint32_t id) {
  pb::Record record;
  record.mutable_join_end()->set_group(id);
  Add(std::move(record));
}

void FakeProcess::Alias(uint64_t key, uint64_t same_as) {
  pb::Record record;
  record.mutable_group_alias()->set_key(key);
  record.mutable_group_alias()->set_same_as(same_as);
  Add(std::move(record));
}

void FakeProcess::BeginClose(const Op& op, uint32_t live_graphs, uint32_t graph_line,
                             bool waits_for_peers) {
  pb::Record record;
  pb::Close& close = *record.mutable_close();
  close.set_group(op.group);
  close.set_aborted(op.operation == "abort");
  *close.mutable_stack() = StackAt(op.line);
  close.set_thread(op.thread);
  close.set_operation(op.operation);
  close.set_live_graphs(live_graphs);
  if (live_graphs > 0) *close.mutable_graph_stack() = StackAt(graph_line);
  close.set_waits_for_host_peers(waits_for_peers);
  Add(std::move(record));
}

void FakeProcess::EndClose(uint32_t id) {
  pb::Record record;
  record.mutable_close_end()->set_group(id);
  Add(std::move(record));
}

pb::Channel FakeProcess::ChannelOf(const Op& op) const {
  pb::Channel channel;
  channel.set_group(op.group);
  if (op.operation == "split") channel.set_type(pb::Channel::CONTROL);
  if (op.is_message()) {
    channel.set_type(op.operation == "send" ? pb::Channel::SEND : pb::Channel::RECEIVE);
    channel.set_peer(op.from_anyone ? -1
                                    : static_cast<int32_t>(IndexOf(groups_.at(op.group), op.peer)));
  }
  return channel;
}

uint64_t FakeProcess::Enter(const Op& op, bool is_captured) {
  const pb::Channel channel = ChannelOf(op);
  const uint64_t position = positions_[{op.group, channel.type(), channel.peer()}]++;
  if (lost_calls_) {
    ++*lost_calls_;
    return 0;
  }
  const int64_t step = op.step.value_or(0);
  return encoder_.Enter(KindOf(op, channel, is_captured), position, now_us, {&step, 1});
}

StreamEncoder::KindId FakeProcess::KindOf(const Op& op, const pb::Channel& channel,
                                          bool is_captured) {
  uint64_t key = Mix(Mix(Mix(HashArguments(op.line, op), op.key), op.group), op.shown_as);
  key = Mix(Mix(Mix(Mix(key, op.thread), op.stream), op.graph_ordinal), is_captured);
  key = Mix(Mix(Mix(key, op.launched_with_previous), op.nonblocking), op.from_anyone);
  for (const Op& call : op.captured) key = HashArguments(key, call);
  key = Mix(Mix(key, op.loops.size()), op.step.has_value());
  uint64_t path = op.line;
  for (const Callee& callee : op.callees) {
    path = Mix(Mix(Mix(path, callee.file), callee.function), callee.line);
    for (const auto& [name, text] : callee.arguments) key = Mix(key, text);
  }
  key = Mix(key, path);
  if (const auto known = kinds_.find(key); known != kinds_.end()) return known->second;

  const auto [site, is_new] = sites_.try_emplace({path, op.loops});
  if (is_new) site->second = encoder_.DefineSite(StackOf(op));
  pb::CallKind kind;
  *kind.mutable_channel() = channel;
  kind.set_site(site->second);
  DescribeArguments(op, kind);
  kind.set_shown_as(op.shown_as);
  kind.set_thread(op.thread);
  kind.set_launched_with_previous(op.launched_with_previous);
  kind.set_in_backward(op.in_backward);
  if (nccl_groups_.contains(op.group) && channel.type() != pb::Channel::CONTROL)
    kind.set_stream(op.stream);
  if (!options_.observes_completion || op.is_nonblocking_split())
    kind.set_completion(pb::CallKind::UNOBSERVED);
  if (is_captured) kind.set_completion(pb::CallKind::CAPTURED);
  const auto add_label = [&](const char* name) {
    pb::Label* label = kind.add_labels();
    label->set_frame(1 + op.callees.size());
    label->set_name(name);
    return label;
  };
  for (size_t i = 0; i < op.callees.size(); ++i) {
    for (const auto& [name, text] : op.callees[i].arguments) {
      pb::Label* label = add_label(name.c_str());
      label->set_frame(1 + i);
      label->set_text(text);
    }
  }
  if (!op.key.empty()) add_label("name")->set_text(op.key);
  if (op.step) add_label("step");
  return kinds_[key] = encoder_.DefineKind(std::move(kind));
}

void FakeProcess::Finish(uint64_t sequence) {
  if (sequence != 0 && !lost_calls_ && options_.observes_completion)
    encoder_.Finish(sequence, now_us);
}

void FakeProcess::Block(uint64_t sequence, uint32_t thread, bool released, bool synchronizing) {
  pb::Record record;
  record.mutable_blocked()->set_sequence(sequence);
  record.mutable_blocked()->set_thread(thread);
  record.mutable_blocked()->set_released(released);
  record.mutable_blocked()->set_synchronizing(synchronizing);
  Add(std::move(record));
}

void FakeProcess::Progress(uint64_t sequence, bool started, const std::vector<uint64_t>& after) {
  pb::Record record;
  pb::StreamProgress& progress = *record.mutable_stream_progress();
  progress.set_sequence(sequence);
  progress.set_started(started);
  progress.mutable_after()->Add(after.begin(), after.end());
  Add(std::move(record));
}

void FakeProcess::FaultDevice(uint32_t code) {
  pb::Record record;
  pb::DeviceFault& fault = *record.mutable_device_fault();
  fault.set_code(code);
  fault.set_name(code == 710 ? "CUDA_ERROR_ASSERT" : "CUDA_ERROR_ILLEGAL_ADDRESS");
  fault.set_device(0);
  Add(std::move(record));
}

void FakeProcess::Fail(uint64_t sequence) {
  pb::Record record;
  record.mutable_abandon()->set_sequence(sequence);
  Add(std::move(record));
}

void FakeProcess::Reject(uint64_t sequence, const Op& op) {
  const pb::Channel channel = ChannelOf(op);
  --positions_[{op.group, channel.type(), channel.peer()}];
  pb::Record record;
  record.mutable_abandon()->set_sequence(sequence);
  record.mutable_abandon()->set_reason(pb::Abandon::REJECTED);
  Add(std::move(record));
}

void FakeProcess::BeginGap() {
  if (!lost_calls_) lost_calls_ = 0;
}

void FakeProcess::EndGap() {
  if (!lost_calls_) return;
  pb::Record record;
  record.mutable_gap()->set_calls(*lost_calls_);
  lost_calls_.reset();
  Add(std::move(record));
}

void FakeProcess::SampleStack(uint32_t line, uint32_t thread) {
  pb::Record record;
  pb::Stacks::Thread& sample = *record.mutable_stacks()->add_threads();
  sample.set_thread(thread);
  sample.set_main(thread == 0);
  sample.set_activity("clock_nanosleep");
  *sample.mutable_stack() = StackAt(line);
  Add(std::move(record));
}

void FakeProcess::Sample(pb::Samples::Activity activity, Micros time, uint32_t line) {
  if (lost_calls_) return;
  const auto [site, is_new] = sites_.try_emplace({line, {}});
  if (is_new) site->second = encoder_.DefineSite(StackAt(line));
  pb::Samples samples;
  samples.set_interval_ms(10);
  pb::Samples::Sum& sum = *samples.add_sums();
  sum.set_activity(activity);
  sum.set_time_ms(time / kMillisecond);
  sum.set_site(site->second);
  encoder_.AddSamples(std::move(samples));
}

void FakeProcess::Stop() {
  pb::Record record;
  record.mutable_run_state()->set_stopped(true);
  Add(std::move(record));
}

void FakeProcess::Raise(const std::string& type, const std::string& message, uint32_t line) {
  pb::Record record;
  record.mutable_exception()->set_type(type);
  record.mutable_exception()->set_message(message);
  *record.mutable_exception()->mutable_stack() = StackAt(line);
  Add(std::move(record));
}

void FakeProcess::Exit(uint32_t code) {
  pb::Record record;
  record.mutable_end()->set_exit_code(code);
  Add(std::move(record));
}

void FakeProcess::Die(uint32_t signal) {
  pb::Record record;
  record.mutable_end()->set_signal(signal);
  Add(std::move(record));
}

void FakeProcess::Signal(const FakeProcess& target, uint32_t signal) {
  pb::Record record;
  record.mutable_signal_sent()->set_pid(target.options_.pid);
  record.mutable_signal_sent()->set_signal(signal);
  Add(std::move(record));
}

}  // namespace lockstep::testing
