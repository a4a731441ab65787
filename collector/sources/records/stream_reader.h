#pragma once

#include <functional>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/facts/facts.h"
#include "proto/stream_decoder.h"

namespace lockstep {

Frame FrameFrom(const pb::Frame& frame);
Stack StackFrom(Model& model, const pb::Stack& stack);

// States what one process's batches say.
class StreamReader : private StreamVisitor {
 public:
  StreamReader(Model& model, uint64_t process_id) : model_(model), process_id_(process_id) {}

  StreamDecoder::Result Read(const pb::Batch& batch);
  void NoteLoss() {
    if (facts_) facts_->FallsSilent();
  }

  uint64_t next_number() const { return decoder_.next_number(); }
  // Null until a chapter has started.
  const Process* process() const { return facts_ ? &facts_->process() : nullptr; }

 private:
  struct Kind {
    Sequence* sequence = nullptr;  // Null for calls that take no position.
    EnteredCall prototype;
    std::optional<Unchecked> unplaced;
    uint32_t group = 0;  // Its serial number.
  };

  struct Announced {
    Member* member = nullptr;  // Null if it was refused, or has been released.
    uint32_t group = 0;
  };

  void OnChapter(const pb::Process& process, bool resumed) override;
  void OnRecord(const pb::Record& record) override;
  void OnEnter(uint32_t kind, uint64_t call_id, uint64_t time_us,
               std::span<const int64_t> integers) override;
  void OnFinish(uint64_t call_id, uint64_t time_us) override;

  void State(const pb::Record& record);
  void StateOfCall(const pb::Record& record, Micros time_us);
  void StateOfGroup(const pb::Record& record, Micros time_us);
  void StateOfProcess(const pb::Record& record, Micros time_us);
  void OnCallKind(const pb::CallKind& kind);
  void OnSamples(const pb::Samples& samples);
  void OnGroup(const pb::Group& group);
  void ReleaseHeld();
  void ForgetReleasedGroups();

  Stack StackOf(const pb::Stack& stack) { return StackFrom(model_, stack); }
  Member* MemberOf(uint32_t group) const;
  Sequence* SequenceOn(const pb::Channel& channel);
  void ForgetDefinitions();

  Model& model_;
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

  // All that follows the announcement of a grown communicator waits for its alias, which another
  // process sends.
  std::vector<std::function<void()>> held_;
  uint64_t awaited_alias_ = 0;
  Micros held_at_ = 0;
};

}  // namespace lockstep
