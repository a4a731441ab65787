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
  process.set_started_at_us(options.started_unix_us);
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

Rank IndexOf(const Ranks& members, Rank rank) {
  return std::ranges::find(members, rank) - members.begin();
}

}  // namespace

FakeProcess::FakeProcess(Options options)
    : options_(WithPid(std::move(options))),
      encoder_(Mix(options_.pid, options_.host), ProcessOf(options_)) {
  pb::Record record;
  pb::Identity& identity = *record.mutable_identity();
  if (options_.world_size > 0) identity.set_rank(options_.rank);
  identity.set_world_size(options_.world_size);
  identity.set_source("RANK");
  identity.set_job("job");
  identity.set_restart_count(options_.restart_count);
  Add(std::move(record));
}

void FakeProcess::Add(pb::Record record) {
  record.set_time_us(now_us);
  encoder_.Add(std::move(record));
}

void FakeProcess::Join(uint32_t id, const Ranks& members, uint32_t line, uint32_t generation) {
  groups_[id] = members;
  pb::Record announcement;
  pb::Group& group = *announcement.mutable_group();
  group.set_id(id);
  group.set_backend(options_.nccl ? pb::Group::NCCL : pb::Group::GLOO);
  group.set_key(options_.nccl ? Mix(id, options_.restart_count) : id);
  group.set_generation(generation);
  group.set_name(std::to_string(id));
  group.set_rank(IndexOf(members, options_.rank));
  group.set_size(members.size());
  group.set_whole_world(id == 0);
  if (id != 0) group.mutable_members()->Add(members.begin(), members.end());
  group.set_timeout_ms(options_.timeout / kMillisecond);
  Add(std::move(announcement));
  pb::Record join;
  join.mutable_join()->set_group(id);
  *join.mutable_join()->mutable_stack() = StackAt(line);
  Add(std::move(join));
}

void FakeProcess::EndJoin(uint32_t id) {
  pb::Record record;
  record.mutable_join_end()->set_group(id);
  Add(std::move(record));
}

uint64_t FakeProcess::Enter(const Op& op) {
  pb::Channel channel;
  channel.set_group(op.group);
  if (op.operation == "send" || op.operation == "recv") {
    channel.set_type(op.operation == "send" ? pb::Channel::SEND : pb::Channel::RECEIVE);
    channel.set_peer(static_cast<int32_t>(IndexOf(groups_.at(op.group), op.peer)));
  }
  const uint64_t position = positions_[{op.group, channel.type(), channel.peer()}]++;
  if (lost_calls_) {
    ++*lost_calls_;
    return 0;
  }
  const int64_t step = op.step.value_or(0);
  return encoder_.Enter(KindOf(op, channel), position, now_us, {&step, 1});
}

StreamEncoder::KindId FakeProcess::KindOf(const Op& op, const pb::Channel& channel) {
  uint64_t key = Mix(Mix(Mix(Mix(op.line, op.operation), op.dtype), op.reduction), op.key);
  key = Mix(Mix(Mix(Mix(key, op.group), op.count), op.peer), op.root.value_or(-1));
  key = Mix(Mix(key, op.loops.size()), op.step.has_value());
  uint64_t path = op.line;
  for (const Callee& callee : op.callees) {
    path = Mix(Mix(Mix(path, callee.file), callee.function), callee.line);
    for (const auto& [name, text] : callee.arguments) key = Mix(key, text);
  }
  key = Mix(key, path);
  if (const auto known = kinds_.find(key); known != kinds_.end()) return known->second;

  const auto [site, is_new] = sites_.try_emplace({path, op.loops});
  if (is_new) site->second = encoder_.DefineSite(StackAt(op.line, op.loops, op.callees));
  pb::CallKind kind;
  *kind.mutable_channel() = channel;
  kind.set_site(site->second);
  kind.set_operation(op.operation);
  if (op.operation != "barrier") {
    kind.set_count(op.count);
    kind.set_dtype(op.dtype);
    kind.set_element_bytes(op.dtype.ends_with("64") ? 8 : 4);
    kind.mutable_shape()->add_sizes(op.count);
  }
  if (op.operation.find("reduce") != std::string::npos) kind.set_reduction(op.reduction);
  if (op.root) kind.set_root(*op.root);
  kind.set_in_backward(op.in_backward);
  kind.set_stream(options_.nccl ? 1 : 0);
  if (!options_.observes_completion) kind.set_completion(pb::CallKind::UNOBSERVED);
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

void FakeProcess::Block(uint64_t sequence) {
  pb::Record record;
  record.mutable_blocked()->set_sequence(sequence);
  Add(std::move(record));
}

void FakeProcess::Fail(uint64_t sequence) {
  pb::Record record;
  record.mutable_abandon()->set_sequence(sequence);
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

void FakeProcess::SampleStack(uint32_t line) {
  pb::Record record;
  pb::Stacks::Thread& thread = *record.mutable_stacks()->add_threads();
  thread.set_main(true);
  thread.set_activity("clock_nanosleep");
  *thread.mutable_stack() = StackAt(line);
  Add(std::move(record));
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
