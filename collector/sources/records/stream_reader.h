#pragma once

#include <functional>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collector/facts/facts.h"
#include "collector/sources/records/step_tracker.h"
#include "proto/folded_steps.h"
#include "proto/stream_decoder.h"

namespace lockstep {

Frame FrameFrom(const pb::Frame& frame);
Stack StackFrom(Model& model, const pb::Stack& stack);

// Keeps sums and differences of a peer's times from overflowing.
inline Micros Time(uint64_t time_us) {
  return static_cast<Micros>(time_us & ((uint64_t{1} << 60) - 1));
}

// States what one process's batches say.
class StreamReader final : private StreamVisitor {
 public:
  StreamReader(Model& model, KnownSteps& known_steps, uint64_t process_id)
      : model_(model), known_steps_(known_steps), process_id_(process_id) {}

  StreamDecoder::Result Read(const pb::Batch& batch);
  void NoteLoss() {
    if (facts_) facts_->FallsSilent();
  }

  // Starts loading what the next batch will touch. Each stage needs what the one before has loaded,
  // so it pays to take several readers through them together.
  static constexpr int kPrefetchStages = 5;
  void Prefetch(int stage);

  // The step that it keeps repeating, if it has one and is not held up.
  std::optional<Routine> FindRoutine();
  // Ends the job's deferring, and states the calls that this process has deferred.
  void CatchUp() {
    if (MayDefer()) StateDeferred();
  }

  uint64_t next_number() const { return decoder_.next_number(); }
  // Null until a chapter has started.
  const Process* process() const { return facts_ ? &facts_->process() : nullptr; }

  // For ReadFoldedSteps.
  bool HasKind(uint64_t id) const { return id < kinds_.size(); }
  bool HasFoldedCounts(uint32_t id) const { return kinds_[id].layout.counts_are_folded; }
  std::string_view TakeExpectedCalls(std::string_view words, StepContext& steps,
                                     uint64_t& next_sequence);
  void OnFoldedCall(uint32_t id, uint64_t call_id, const StepContext& steps,
                    std::optional<uint8_t> duration, uint32_t balance);
  void OnFinish(uint64_t call_id, uint64_t time_us) override;
  void OnProgress(uint64_t call_id, uint64_t time_us);
  void OnSpent(const SpentTime& spent);
  void OnSample(const FoldedSample& sample);

 private:
  struct Kind {
    Sequence* sequence = nullptr;  // Null for calls that take no position.
    Interned<CallSpec> spec;
    uint32_t thread = 0;
    uint32_t stream = 0;
    std::optional<Unchecked> unplaced;
    CallLayout layout;
    bool launched_with_previous : 1 = false;
    bool observed : 1 = false;
  };

  static_assert(sizeof(Kind) <= 32, "each byte costs the largest jobs 10 MB");

  struct UsedSequence {
    Sequence* sequence = nullptr;
    uint64_t next = 0;  // Before the last batch, or after the calls that are deferred.
    uint32_t calls_per_batch = 0;
    bool is_read_while_deferring = false;
  };

  // The calls from `first_call` on are the routine's, and have not been stated.
  struct Deferred {
    struct OpenCall {
      uint64_t call_id = 0;
      Micros entered_us = 0;
      Micros progress_us = 0;
      std::vector<pb::Record> records;  // That speak of it.
    };

    std::shared_ptr<const KnownStep> step;
    uint64_t repeats = 0;  // Before them.
    int64_t first_value = 0;
    int64_t stride = 0;
    uint64_t first_call = 0;
    uint64_t calls = 0;
    uint64_t calls_told = 0;
    std::vector<OpenCall> open;
  };

  struct Announced {
    Member* member = nullptr;  // Null if it was refused, or has been released.
    uint32_t group = 0;
  };

  void OnChapter(const pb::Process& process, bool resumed) override;
  void OnRecord(const pb::Record& record) override;
  void OnEnter(uint32_t kind, uint64_t call_id, uint64_t time_us,
               std::span<const int64_t> integers) override;

  bool OnFoldedSteps(std::string_view words, StepContext& steps, uint64_t& next_sequence) override;
  bool StateFolded(std::string_view words, StepContext& steps, uint64_t& next_sequence);
  bool MayDefer() const {
    return facts_ && process()->attempt != nullptr &&
           process()->attempt->routine.phase != JobRoutine::Phase::kFiling;
  }
  bool BeginDeferring(uint64_t call_id, bool repeats);
  uint64_t Defer(CallLayout layout, uint64_t call_id, bool is_open, uint32_t balance);
  Deferred::OpenCall* FindDeferred(uint64_t call_id);
  // False if it is to be stated now.
  bool DeferOrCatchUp(const pb::Record& record);
  void TellOfDeferred();
  void PrefetchForDeferring(int stage);
  bool IsHeldUp() const;
  Routine Describe(const KnownStep& step, uint64_t repeats, int64_t stride);
  void StateDeferred();

  static Counters CountersOf(std::span<const int64_t> integers);
  static EnteredCall EnteredAs(const Kind& kind, uint64_t call_id, Micros time_us,
                               const Counters& counters, bool is_folded);
  void State(const pb::Record& record);
  void StateOfCall(const pb::Record& record, Micros time_us);
  void StateOfGroup(const pb::Record& record, Micros time_us);
  void StateOfProcess(const pb::Record& record, Micros time_us);
  void OnCallKind(const pb::CallKind& kind);
  std::optional<uint8_t> Use(Sequence* sequence);
  void OnSamples(const pb::Samples& samples);
  void OnExchangeCounts(const pb::ExchangeCounts& counts);
  void OnGroup(const pb::Group& group);
  void ReleaseHeld();
  void ForgetReleasedGroups();

  Stack StackOf(const pb::Stack& stack) { return StackFrom(model_, stack); }
  Member* MemberOf(uint32_t group) const;
  Sequence* SequenceOn(const pb::Channel& channel);
  void ForgetDefinitions();

  Model& model_;
  KnownSteps& known_steps_;
  const uint64_t process_id_;
  StreamDecoder decoder_;
  std::optional<Facts> facts_;
  std::unordered_map<uint32_t, Announced> members_;
  std::list<uint32_t> released_;
  uint64_t released_groups_ = 0;
  bool last_group_was_split_ = false;
  std::vector<Interned<Frame>> frames_;
  std::vector<Interned<Site>> sites_;
  std::vector<Kind> kinds_;
  std::vector<uint32_t> groups_of_kinds_;  // Their serial numbers.
  std::vector<UsedSequence> used_;
  Micros folded_us_ = 0;  // About when a folded call without a time was made.
  Micros step_began_us_ = 0;
  Micros step_length_us_ = 0;
  StepTracker steps_;
  std::optional<Deferred> deferred_;

  // All that follows the announcement of a grown communicator waits for its alias, which another
  // process sends.
  std::vector<std::function<void()>> held_;
  struct HeldSteps {
    StepContext steps;
    uint64_t next_sequence = 0;
  };
  std::shared_ptr<HeldSteps> held_steps_;  // What the folded steps of this batch are relative to.
  uint64_t awaited_alias_ = 0;
  Micros held_at_ = 0;
};

inline Counters StreamReader::CountersOf(std::span<const int64_t> integers) {
  const auto at = [&](size_t i) -> int32_t {
    if (i >= integers.size()) return 0;
    return std::in_range<int32_t>(integers[i]) ? integers[i] : Call::kTooLarge;
  };
  // A loop would store them one by one, and the copy that follows would have to wait for that.
  static_assert(kMaxCounters == 4);
  return {at(0), at(1), at(2), at(3)};
}

inline EnteredCall StreamReader::EnteredAs(const Kind& kind, uint64_t call_id, Micros time_us,
                                           const Counters& counters, bool is_folded) {
  return {call_id,       time_us,     {kind.spec, counters},
          kind.thread,   kind.stream, kind.launched_with_previous,
          kind.observed, is_folded};
}

}  // namespace lockstep
