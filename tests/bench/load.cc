// Stands in for many ranks' senders, with the real encoder, sockets and trace files.
//   load send ADDRESS REPLICAS SECONDS   128 ranks per replica, and one connection per host of 8.
//     It starts at the Unix time, in microseconds, that it reads. A rank skips the very last key.
//   load write FOLDER RANKS CALLS        all-reduces on the world; the last rank's last is too long
#include <sys/resource.h>

#include <chrono>
#include <deque>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "collector/model/model.h"
#include "proto/stream_encoder.h"
#include "proto/trace_writer.h"
#include "proto/uplink.h"

namespace lockstep {
namespace {

constexpr uint32_t kTensor = 8;
constexpr uint32_t kStages = 16;
constexpr uint64_t kCallsPerStep = 100;
constexpr uint64_t kCallUs = 10'000;
constexpr uint64_t kOwnPaceUs = 100'000;  // As a sender polls while calls flow.
constexpr uint32_t kCulprit = 77;
constexpr int kHeartbeats = 3;
enum GroupId : uint32_t { kWorld, kTensorGroup, kPipelineGroup, kDataGroup };

uint64_t NowUs() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

class FakeRank {
 public:
  FakeRank(uint32_t rank, uint32_t world) : rank_(rank), encoder_(rank + 1, Describe(rank)) {
    AddGroup(kWorld, 0, 1, world);
  }

  void AddGroup(GroupId id, uint32_t first, uint32_t stride, uint32_t size) {
    pb::Record record;
    pb::Group& group = *record.mutable_group();
    group.set_id(id);
    group.set_key(uint64_t{first} << 8 | id);
    group.set_name(std::to_string(id));
    group.set_rank((rank_ - first) / stride);
    group.set_size(size);
    group.set_whole_world(id == kWorld);
    for (uint32_t i = 0; id != kWorld && i < size; ++i) group.add_members(first + i * stride);
    encoder_.Add(std::move(record));
  }

  struct Call {
    StreamEncoder::KindId kind;
    uint64_t* position;
  };

  Call Define(GroupId group, const std::string& operation, uint32_t line, uint64_t count,
              int32_t peer = 0, const std::string& key = "") {
    pb::Stack stack;
    for (const uint32_t frame_line : {line, 200U, 300U}) {
      pb::Frame& frame = *stack.add_frames();
      frame.set_file("/job/train.py");
      frame.set_function("train");
      frame.set_line(frame_line);
    }
    pb::CallKind kind;
    const auto type = operation == "send"   ? pb::Channel::SEND
                      : operation == "recv" ? pb::Channel::RECEIVE
                                            : pb::Channel::COLLECTIVE;
    kind.mutable_channel()->set_group(group);
    kind.mutable_channel()->set_type(type);
    kind.mutable_channel()->set_peer(peer);
    kind.set_site(encoder_.DefineSite(stack));
    kind.set_operation(operation);
    kind.set_count(count);
    kind.set_dtype("float32");
    kind.set_element_bytes(4);
    kind.set_stream(1);
    if (!key.empty()) {
      kind.add_labels()->set_name("name");
      kind.mutable_labels(0)->set_text(key);
    }
    kind.add_labels()->set_name("step");
    return {encoder_.DefineKind(std::move(kind)), &positions_[{group, type, peer}]};
  }

  void Make(const Call& call, uint64_t time_us, int64_t step) {
    encoder_.Finish(encoder_.Enter(call.kind, (*call.position)++, time_us, {&step, 1}),
                    time_us + 500);
  }

  EncodedBatch Take(uint64_t time_us) { return encoder_.Take(time_us); }

 private:
  static pb::Process Describe(uint32_t rank) {
    pb::Process process;
    process.set_host("node" + std::to_string(rank / kTensor));
    process.set_pid(rank + 100);
    return process;
  }

  const uint32_t rank_;
  StreamEncoder encoder_;
  std::map<std::tuple<GroupId, int, int32_t>, uint64_t> positions_;
};

// One second of tensor, pipeline and data parallel training, ending in keys and a barrier.
std::vector<FakeRank::Call> DefineStep(FakeRank& fake, uint32_t rank, uint32_t replicas) {
  constexpr uint32_t kReplica = kTensor * kStages;
  const auto stage = static_cast<int32_t>(rank % kReplica / kTensor);
  fake.AddGroup(kTensorGroup, rank - rank % kTensor, 1, kTensor);
  fake.AddGroup(kPipelineGroup, rank - stage * kTensor, kTensor, kStages);
  fake.AddGroup(kDataGroup, rank % kReplica, kReplica, replicas);
  std::vector<FakeRank::Call> step;
  for (const int32_t direction : {1, -1}) {
    const uint32_t line = direction > 0 ? 10 : 20;
    const FakeRank::Call layer = fake.Define(kTensorGroup, "all_reduce", line, 4096);
    const auto message = [&](const char* operation, int32_t peer) {
      const bool exists = peer >= 0 && peer < static_cast<int32_t>(kStages);
      return exists ? fake.Define(kPipelineGroup, operation, line + 1, 4096, peer) : layer;
    };
    const FakeRank::Call in = message("recv", stage - direction);
    const FakeRank::Call out = message("send", stage + direction);
    for (int micro = 0; micro < 11; ++micro) step.insert(step.end(), {in, layer, layer, out});
  }
  for (uint64_t bucket = 0; bucket < 8; ++bucket)
    step.push_back(fake.Define(kDataGroup, "all_reduce", 30, 1000 + bucket));
  for (const char* key : {"loss_cls", "loss_box", "roi_acc"})
    step.push_back(fake.Define(kWorld, "all_reduce", 40, 1, 0, key));
  step.push_back(fake.Define(kWorld, "barrier", 50, 0));
  return step;
}

struct FakeSender {
  FakeSender(uint32_t rank, uint32_t replicas)
      : rank(rank),
        fake(rank, replicas * kTensor * kStages),
        step(DefineStep(fake, rank, replicas)) {}

  const uint32_t rank;
  FakeRank fake;
  const std::vector<FakeRank::Call> step;
};

// All that a host's relay will send, one upload for each `pace_us`. It is encoded beforehand, since
// in a real job that work is not done on the collector's cores.
std::deque<pb::Upload> Rehearse(uint32_t host, uint32_t replicas, uint64_t first_us,
                                uint64_t pace_us, uint64_t skipped) {
  std::deque<pb::Upload> uploads;
  for (uint32_t rank = host * kTensor; rank < (host + 1) * kTensor; ++rank) {
    FakeRank fake(rank, replicas * kTensor * kStages);
    const std::vector<FakeRank::Call> step = DefineStep(fake, rank, replicas);
    size_t reports = 0;
    const auto report = [&](uint64_t time_us) {
      if (reports == uploads.size()) uploads.emplace_back();
      uploads[reports++].add_batches(fake.Take(time_us).bytes);
    };
    for (int i = 0; i <= kHeartbeats; ++i) report(0);
    // The culprit leaves out the call numbered `skipped`, and the others go no further.
    for (uint64_t time_us = first_us, call = 0; call <= skipped; time_us += pace_us) {
      for (; call <= std::min(time_us / kCallUs, skipped); ++call) {
        const uint64_t index = call + (rank == kCulprit && call == skipped ? 1 : 0);
        fake.Make(step[index % kCallsPerStep], call * kCallUs,
                  static_cast<int64_t>(index / kCallsPerStep));
      }
      report(time_us);
    }
  }
  return uploads;
}

struct FakeHost {
  FakeHost(zmq::context_t& context, const Endpoint& endpoint, std::deque<pb::Upload> uploads)
      : uplink(context, endpoint), uploads(std::move(uploads)) {}

  // As a sender does, it keeps what the socket refuses.
  bool Report() {
    while (const auto download = uplink.Receive()) {
      for (const pb::Command& command : download->commands()) {
        if (command.has_report_every_ms()) asked_pace_us = command.report_every_ms() * kMillisecond;
      }
    }
    if (!uplink.Send(uploads[sent])) return false;
    ++sent;
    return true;
  }

  bool is_done() const { return sent == uploads.size(); }

  Uplink uplink;
  std::deque<pb::Upload> uploads;  // Kept, since freeing them on the way makes it fall behind.
  size_t sent = 0;
  uint64_t asked_pace_us = 0;
  uint64_t due_us = 0;
};

// Heartbeats draw the collector's pace for the job's full size.
void Connect(std::deque<FakeHost>& hosts) {
  for (int round = 0; round <= kHeartbeats; ++round) {
    for (FakeHost& host : hosts) {
      while (!host.Report()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (round > 0) std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  std::cout << "connected" << std::endl;
}

void Send(const std::string& address, uint32_t replicas, uint64_t seconds) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  const uint32_t count = replicas * kStages;
  constexpr int kSocketsPerUplink = 3;
  zmq::context_t context(1, kSocketsPerUplink * static_cast<int>(count));
  const Endpoint endpoint = Endpoint::At(address, false);
  const uint64_t asked_pace_us = ReportInterval(count * kTensor);
  const uint64_t pace_us = std::max(kOwnPaceUs, asked_pace_us);
  const auto first_us = [&](uint32_t host) { return pace_us * host / count; };
  std::vector<std::deque<pb::Upload>> rehearsed(count);
  for (uint32_t host = 0; host < count; ++host)
    rehearsed[host] =
        Rehearse(host, replicas, first_us(host), pace_us, seconds * kCallsPerStep - 2);
  std::deque<FakeHost> hosts;
  for (uint32_t host = 0; host < count; ++host)
    hosts.emplace_back(context, endpoint, std::move(rehearsed[host])).due_us = first_us(host);
  Connect(hosts);

  uint64_t start_us = 0;
  std::cin >> start_us;
  std::this_thread::sleep_until(
      std::chrono::system_clock::time_point(std::chrono::microseconds(start_us)));
  for (uint32_t done = 0; done < count; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const uint64_t now_us = NowUs() - start_us;
    for (FakeHost& host : hosts) {
      if (host.due_us > now_us || !host.Report()) continue;
      host.due_us = host.is_done() ? UINT64_MAX : host.due_us + pace_us;
      done += host.is_done() ? 1 : 0;
    }
  }
  for (const FakeHost& host : hosts) {
    if (host.asked_pace_us != asked_pace_us) throw std::runtime_error("another pace was asked for");
  }
  std::cout << "sent" << std::endl;
  std::cin >> start_us;  // Stays connected until its input ends.
}

void Write(const std::string& folder, uint32_t ranks, uint64_t calls) {
  constexpr uint64_t kCallsPerBatch = kOwnPaceUs / kCallUs;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    FakeRank fake(rank, ranks);
    TraceWriter writer(folder, std::to_string(rank), TraceOrigin::kSender);
    const FakeRank::Call usual = fake.Define(kWorld, "all_reduce", 22, 1024);
    const FakeRank::Call odd = fake.Define(kWorld, "all_reduce", 22, 2048);
    for (uint64_t made = 1; made <= calls; ++made) {
      fake.Make(made == calls && rank == ranks - 1 ? odd : usual, made * kCallUs,
                static_cast<int64_t>(made));
      if (made % kCallsPerBatch != 0 && made != calls) continue;
      const EncodedBatch batch = fake.Take(made * kCallUs);
      pb::Block block;
      block.set_time_us(made * kCallUs);
      block.add_batches(batch.bytes);
      writer.Write(block, batch.starts_chapter);
    }
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (argc == 5 && words[1] == "send") {
    lockstep::Send(words[2], std::stoul(words[3]), std::stoul(words[4]));
  } else if (argc == 5 && words[1] == "write") {
    lockstep::Write(words[2], std::stoul(words[3]), std::stoul(words[4]));
  } else {
    return 2;
  }
}
