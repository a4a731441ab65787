#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "collector/model/matching.h"
#include "collector/model/model.h"
#include "proto/stream_decoder.h"

namespace lockstep {

// Applies one process's batches to the model.
class StreamReader : private StreamVisitor {
 public:
  StreamReader(Model& model, uint64_t process_id) : model_(model), process_id_(process_id) {}

  StreamDecoder::Result Read(const pb::Batch& batch);
  void NoteLoss() {
    if (process_ != nullptr) process_->heard_at = model_.now - process_->longest_silence() - 1;
  }
  uint64_t next_number() const { return decoder_.next_number(); }
  // Null until a chapter has started.
  const Process* process() const { return process_; }

 private:
  struct Kind {
    Track* track = nullptr;  // Null for calls that take no position.
    EnteredCall prototype;
  };

  void OnChapter(const pb::Process& process, bool resumed) override;
  void OnRecord(const pb::Record& record) override;
  void OnEnter(uint32_t kind, uint64_t sequence, uint64_t time_us,
               std::span<const int64_t> integers) override;
  void OnFinish(uint64_t sequence, uint64_t time_us) override;

  void OnCallKind(const pb::CallKind& kind);
  void OnGroup(const pb::Group& group);
  void OnJoin(const pb::Join& join, Micros time_us);
  void OnJoinEnd(const pb::JoinEnd& end, Micros time_us);
  void OnClose(const pb::Close& close);
  void OnBlocked(const pb::Blocked& blocked);
  void OnAbandon(const pb::Abandon& abandon, Micros time_us);
  void OnGap(uint64_t calls);
  void OnStacks(const pb::Stacks& stacks);
  void OnException(const pb::Exception& exception, Micros time_us);
  void OnSignalSent(const pb::SignalSent& signal, Micros time_us);
  void OnEnd(const pb::End& end, Micros time_us);

  Seat* SeatIn(uint32_t group) const;
  Track* TrackOn(const pb::Channel& channel) const;
  void ForgetDefinitions();
  void NoteGoing();

  Model& model_;
  const uint64_t process_id_;
  StreamDecoder decoder_;
  Process* process_ = nullptr;
  std::unordered_map<uint32_t, Seat*> seats_;
  bool last_group_was_split_ = false;
  std::vector<Interned<Frame>> frames_;
  std::vector<Interned<Site>> sites_;
  std::vector<Kind> kinds_;
};

}  // namespace lockstep
