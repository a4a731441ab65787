#include "tests/bench/large_job/program.h"

#include <algorithm>

#include "proto/member_runs.h"

namespace lockstep::large_job {
namespace {

constexpr int kMicroBatches = 5;
constexpr uint32_t kOuterFrames = 16;

std::vector<uint32_t> RanksIn(GroupId id, uint32_t rank, uint32_t ranks) {
  std::vector<uint32_t> members;
  const auto add = [&](uint32_t through, uint32_t stride, uint32_t size) {
    const uint32_t first = through - through / stride % size * stride;
    for (uint32_t index = 0; index < size; ++index) members.push_back(first + index * stride);
  };
  if (id == kTensor || id == kExpertTensor) add(rank, 1, kRanksPerHost);
  if (id == kForward || id == kBackward) add(rank, kRanksPerHost, kStages);
  if (id == kContext) add(rank, kRanksPerReplica, 2);
  if (id == kExpertData) add(rank, kRanksPerExpertModel, ranks / kRanksPerExpertModel);
  if (id == kExpertModel) add(rank, 1, kRanksPerExpertModel);
  if (id == kData || id == kParameters) add(rank, kRanksPerReplica, ranks / kRanksPerReplica);
  if (id == kModel) add(rank, 1, kRanksPerReplica);
  const uint32_t first_expert = rank - rank % kRanksPerExpertModel + StageOf(rank) * kRanksPerHost;
  for (uint32_t host = 0; id == kExpert && host < kExperts / kRanksPerHost; ++host)
    add(first_expert + host * kRanksPerReplica, 1, kRanksPerHost);
  return members;
}

uint64_t TokensSent(uint32_t from, uint32_t to, uint64_t position) {
  const uint64_t mixed = ((position * kExperts + from) * kExperts + to + 1) * 0x9e37'79b9'7f4a'7c15;
  return ((mixed ^ mixed >> 32) * 0xff51'afd7'ed55'8ccd >> 56) * 1024;
}

}  // namespace

pb::Process DescribeProcess(uint32_t rank) {
  pb::Process process;
  process.set_host("node" + std::to_string(rank / kRanksPerHost));
  process.set_pid(100 + rank % kRanksPerHost);
  process.add_ancestors(99);
  process.set_command("python train.py");
  return process;
}

pb::Identity DescribeIdentity(uint32_t rank, uint32_t ranks) {
  pb::Identity identity;
  identity.set_rank(rank);
  identity.set_world_size(ranks);
  identity.set_source("RANK");
  identity.set_job("large");
  return identity;
}

pb::Group DescribeGroup(GroupId id, uint32_t rank, uint32_t ranks) {
  const std::vector<uint32_t> members = RanksIn(id, rank, ranks);
  pb::Group group;
  group.set_id(id);
  group.set_name(std::to_string(id));
  group.set_key(id == kWorld ? 1 : uint64_t{members.front()} << 8 | id << 1);
  group.set_rank(id == kWorld ? rank : std::ranges::lower_bound(members, rank) - members.begin());
  group.set_size(id == kWorld ? ranks : members.size());
  group.set_whole_world(id == kWorld);
  group.mutable_members()->Add(members.begin(), members.end());
  FoldMembers(group);
  return group;
}

pb::Stack StackAt(uint32_t line) {
  pb::Stack stack;
  for (uint32_t depth = 0; depth <= kOuterFrames; ++depth) {
    pb::Frame& frame = *stack.add_frames();
    frame.set_file("/job/train.py");
    frame.set_function(depth == 0 ? "layer" : "train");
    frame.set_line(depth == 0 ? line : 200 + depth);
    frame.set_source(depth == 0 ? "communicate(tensor)" : "output = module(*arguments)");
  }
  return stack;
}

std::vector<Call> StepOf(uint32_t stage) {
  std::vector<Call> step;
  for (const int32_t direction : {1, -1}) {
    for (int64_t micro = 0; micro < kMicroBatches; ++micro) {
      uint32_t line = direction > 0 ? 10 : 20;
      const auto add = [&](GroupId group, const char* operation, int32_t peer = 0) {
        step.push_back({group, operation, line++, 4096, "micro_batch", micro, peer});
      };
      const auto add_message = [&](const char* operation, int32_t offset) {
        const int32_t peer = static_cast<int32_t>(stage) + offset;
        if (peer < 0 || peer == kStages) return add(kTensor, "all_reduce");
        add(direction > 0 ? kForward : kBackward, operation, peer);
      };
      add_message("recv", -direction);
      add(kTensor, "all_gather");
      add(kContext, "all_gather");
      add(kTensor, "reduce_scatter");
      add(kExpert, "all_to_all");
      add(kExpertTensor, "all_reduce");
      add(kTensor, "all_reduce");
      add_message("send", direction);
    }
  }
  const auto add_buckets = [&](GroupId group, const char* operation, uint32_t line, int buckets) {
    for (int bucket = 0; bucket < buckets; ++bucket)
      step.push_back({group, operation, line, 1000U + bucket, "bucket", bucket});
  };
  add_buckets(kData, "reduce_scatter", 30, 6);
  add_buckets(kExpertData, "reduce_scatter", 31, 2);
  add_buckets(kParameters, "all_gather", 32, 5);
  step.push_back({kModel, "all_reduce", 33, 1});
  step.push_back({kExpertModel, "all_reduce", 34, 1});
  step.push_back({kTensor, "all_reduce", 35, 1});
  for (const char* key : {"loss_cls", "loss_box", "roi_acc"})
    step.push_back({.operation = "all_reduce", .line = 40, .count = 1, .key = key});
  step.push_back({kWorld, "barrier", 50});
  return step;
}

pb::CallKind KindOf(const Call& call, uint32_t rank, uint64_t position) {
  pb::CallKind kind;
  kind.mutable_channel()->set_group(call.group);
  kind.mutable_channel()->set_type(call.operation == "send"   ? pb::Channel::SEND
                                   : call.operation == "recv" ? pb::Channel::RECEIVE
                                                              : pb::Channel::COLLECTIVE);
  kind.mutable_channel()->set_peer(call.peer);
  kind.set_operation(call.operation);
  kind.set_dtype("float32");
  kind.set_element_bytes(4);
  kind.set_stream(1);
  if (call.group != kExpert) kind.set_count(call.count);
  for (uint32_t peer = 0; call.group == kExpert && peer < kExperts; ++peer) {
    kind.add_send_counts(TokensSent(ExpertOf(rank), peer, position));
    kind.add_receive_counts(TokensSent(peer, ExpertOf(rank), position));
  }
  if (!call.key.empty()) {
    kind.add_labels()->set_name("name");
    kind.mutable_labels(0)->set_text(call.key);
  }
  if (!call.inner_loop.empty()) kind.add_labels()->set_name(call.inner_loop);
  kind.add_labels()->set_name("step");
  return kind;
}

}  // namespace lockstep::large_job
