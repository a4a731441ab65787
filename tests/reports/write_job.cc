// Writes the trace of a job whose every time is known: write_job FOLDER RANKS STEPS ENDING TEXT
// TEXT goes into its keys, source lines, messages and the names of its hosts and itself.
// Hosts have 8 ranks and clocks 3 s apart. A step is two calls on a group of 4, then the gradients,
// to which rank 2 comes 2 ms late, then two keys that are queued together.
// ENDING says what the third rank from the end does in one more step: none, skip, raise or
// deadlock. With "scatter", no two ranks have the same keys, stack or last call.
// With "slow", calls use no stream and steps take 400 ms. From a third of the way on, rank 2 comes
// 40 ms late.
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "proto/stream_encoder.h"
#include "proto/trace_writer.h"

namespace lockstep {
namespace {

constexpr uint64_t kEpochUs = 1'800'000'000'000'000;
constexpr uint64_t kStepUs = 20'000;
constexpr uint32_t kWorld = 0;
constexpr uint32_t kQuad = 1;

struct Job {
  uint32_t ranks;
  uint64_t steps;
  std::string ending;
  std::string text;

  uint64_t scale() const { return ending == "slow" ? 20 : 1; }
};

class FakeRank {
 public:
  FakeRank(const Job& job, uint32_t rank)
      : job_(job), rank_(rank), encoder_(std::hash<std::string>()(job.text) + rank, Describe()) {
    pb::Record record;
    record.mutable_identity()->set_rank(rank);
    record.mutable_identity()->set_world_size(job.ranks);
    record.mutable_identity()->set_job(job.text + "-job");
    encoder_.Add(record);
    Join(kWorld, 0, job.ranks);
    Join(kQuad, rank - rank % 4, 4);
  }

  void Step(int64_t step) {
    step_ = step;
    const bool is_last = static_cast<uint64_t>(step) == job_.steps;
    const std::string ending = is_last ? job_.ending : "";
    const bool is_culprit = rank_ == job_.ranks - 3;
    if (ending == "deadlock") {
      is_culprit || rank_ / 4 != (job_.ranks - 3) / 4 ? Gradients(0) : Layer(0);
      return;
    }
    Finish(Layer(0), 2000);
    Finish(Layer(3000), 5000);
    Finish(Gradients(rank_ == 2 && (job_.ending != "slow" || IsSlowed()) ? 8000 : 6000), 12000);
    if (ending == "raise" && is_culprit) return Raise(13000);
    const uint64_t loss = Key("loss", 14000);
    if (ending == "raise") return;
    const std::string own = job_.ending == "scatter" ? std::to_string(rank_ * 1000 + step) : "";
    const uint64_t next =
        ending == "skip" && is_culprit ? Gradients(14100) : Key(job_.text + "-key" + own, 14100);
    Finish(loss, 16000);
    if (ending == "scatter") Enter(kWorld, "all_reduce", 1, 1000 + rank_, "", 19000);
    if (ending != "skip") Finish(next, 19500);
  }

  std::string Take(uint64_t time_us) { return encoder_.Take(time_us).bytes; }

 private:
  pb::Process Describe() const {
    pb::Process process;
    process.set_host(job_.text + "-host" + std::to_string(rank_ / 8));
    process.set_pid(100 + rank_);
    process.set_started_at_us(kEpochUs + uint64_t{3'000'000} * (rank_ / 8));
    return process;
  }

  void Join(uint32_t id, uint32_t first, uint32_t size) {
    pb::Record record;
    pb::Group& group = *record.mutable_group();
    const uint32_t number = id == kWorld ? 0 : 1 + first / 4;
    group.set_id(id);
    group.set_key(std::hash<std::string>()(job_.text) + number);
    group.set_name(std::to_string(number));
    group.set_rank(rank_ - first);
    group.set_size(size);
    group.set_whole_world(id == kWorld);
    for (uint32_t i = 0; id != kWorld && i < size; ++i) group.add_members(first + i);
    encoder_.Add(record);
  }

  pb::Stack StackAt(uint32_t line) const {
    pb::Stack stack;
    for (const uint32_t each : {line, 90U}) {
      pb::Frame& frame = *stack.add_frames();
      frame.set_file("/" + job_.text + "-folder/train.py");
      frame.set_function(each == line ? "step" : "main");
      frame.set_line(each);
      frame.set_source(job_.text + "-source(" + std::to_string(each) + ")");
      frame.add_loops(5);
    }
    return stack;
  }

  uint64_t Enter(uint32_t group, const char* operation, uint64_t count, uint32_t line,
                 const std::string& key, uint64_t at_us) {
    const auto [known, is_new] = kinds_.try_emplace({line, key});
    if (is_new) {
      pb::CallKind kind;
      kind.mutable_channel()->set_group(group);
      kind.set_site(encoder_.DefineSite(StackAt(line)));
      kind.set_operation(operation);
      if (std::string_view(operation) == "all_reduce") kind.set_reduction("sum");
      kind.set_count(count);
      kind.set_dtype("float32");
      kind.set_element_bytes(4);
      kind.set_stream(job_.ending == "slow" ? 0 : 1);
      if (!key.empty()) {
        kind.add_labels()->set_name("name");
        kind.mutable_labels(0)->set_text(key);
      }
      kind.add_labels()->set_name("step");
      known->second = encoder_.DefineKind(std::move(kind));
    }
    return encoder_.Enter(known->second, positions_[group]++, Time(at_us), {&step_, 1});
  }

  uint64_t Layer(uint64_t at_us) { return Enter(kQuad, "all_gather", 256, 10, "", at_us); }
  uint64_t Gradients(uint64_t at_us) { return Enter(kWorld, "all_reduce", 1000, 20, "", at_us); }
  uint64_t Key(const std::string& key, uint64_t at_us) {
    return Enter(kWorld, "all_reduce", 1, 30, key, at_us);
  }
  void Finish(uint64_t sequence, uint64_t at_us) { encoder_.Finish(sequence, Time(at_us)); }
  bool IsSlowed() const {
    return job_.ending == "slow" && 3 * static_cast<uint64_t>(step_) >= job_.steps;
  }
  uint64_t Time(uint64_t at_us) const {
    return step_ * kStepUs * job_.scale() + at_us + (IsSlowed() && at_us >= 8000 ? 38'000 : 0);
  }

  void Raise(uint64_t at_us) {
    pb::Record record;
    record.set_time_us(Time(at_us));
    record.mutable_exception()->set_type("KeyError");
    record.mutable_exception()->set_message("can't find '" + job_.text + "-message' here");
    *record.mutable_exception()->mutable_stack() = StackAt(25);
    encoder_.Add(record);
  }

  const Job& job_;
  const uint32_t rank_;
  StreamEncoder encoder_;
  std::map<std::pair<uint32_t, std::string>, StreamEncoder::KindId> kinds_;
  uint64_t positions_[2] = {};
  int64_t step_ = 0;
};

void Write(const std::string& folder, const Job& job) {
  std::deque<FakeRank> ranks;
  for (uint32_t rank = 0; rank < job.ranks; ++rank) ranks.emplace_back(job, rank);
  TraceWriter writer(folder, "collector", TraceOrigin::kCollector);
  const auto report = [&](uint64_t time_us) {
    pb::Block block;
    block.set_time_us(kEpochUs + time_us);
    for (FakeRank& rank : ranks) block.add_batches(rank.Take(time_us));
    writer.Write(block, true);
  };
  const uint64_t steps = job.steps + (job.ending == "none" ? 0 : 1);
  for (uint64_t step = 0; step < steps; ++step) {
    for (FakeRank& rank : ranks) rank.Step(static_cast<int64_t>(step));
    report((step + 1) * kStepUs * job.scale());
  }
  for (const uint64_t second : {1, 2, 3})
    report(steps * kStepUs * job.scale() + second * 1'000'000);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  lockstep::Write(
      argv[1], {static_cast<uint32_t>(std::stoul(argv[2])), std::stoul(argv[3]), argv[4], argv[5]});
}
