#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "interpose/ring/event_cursor.h"
#include "interpose/ring/notes.h"
#include "interpose/sender/call_kinds.h"
#include "interpose/sender/open_calls.h"
#include "interpose/sender/samples.h"
#include "interpose/sender/stacks.h"
#include "interpose/sender/stream_progress.h"
#include "proto/batch_log.h"
#include "proto/stream_encoder.h"

namespace lockstep {

struct Wait {
  uint64_t target = 0;  // As in ThreadSlot, but kForLaunches is split up into its calls.
  uint32_t thread = 0;
  uint64_t occasion = 0;  // Tells two waits for the same launch apart.
  auto operator<=>(const Wait&) const = default;
};

// Turns the ring's events and notes into batches. Times arrive as the monotonic clock gives them.
class Translator {
 public:
  Translator(uint64_t process_id, pb::Process process, uint64_t started_ns, BatchLog& log);

  void OnEvent(const EventCursor& event);
  void OnNote(Note note, uint64_t time_ns);
  void OnGap(uint64_t calls, uint64_t time_ns);
  // Reports the waits that have lasted since the previous poll, and those that are over.
  void OnLastingWaits(const std::set<Wait>& waits, uint64_t time_ns);
  void OnReturned(const std::set<uint64_t>& not_returned) { open_.ForgetReturned(not_returned); }
  void ReportStreams(uint64_t time_ns) { progress_.Report(Micros(time_ns)); }
  void Add(pb::Record record, uint64_t time_ns);

  bool has_records() const { return encoder_.has_records(); }
  size_t pending_bytes() const { return encoder_.pending_bytes(); }
  bool has_groups() const { return has_groups_; }
  bool has_nccl() const { return has_nccl_; }
  bool has_unfinished() const { return !open_.empty() || !joining_.empty() || !closing_.empty(); }

  // `gpu_polled_ns` is 0 where no completion is outstanding.
  void CutBatch(uint64_t complete_to_ns, uint64_t gpu_polled_ns);

 private:
  uint64_t Micros(uint64_t time_ns) const;
  void CutIfLarge();
  void Enter(const Entered& call, std::span<const uint64_t> tail);

  void Convert(const note::Identity& from, pb::Record& record);
  void Convert(const note::Group& from, pb::Record& record);
  void Convert(const note::GroupAlias& from, pb::Record& record);
  void Convert(const note::Join& from, pb::Record& record);
  void Convert(const note::JoinEnd& from, pb::Record& record);
  void Convert(const note::Close& from, pb::Record& record);
  void Convert(const note::CloseEnd& from, pb::Record& record);
  void Convert(const note::DeviceFault& from, pb::Record& record);
  void Convert(const note::Stacks& from, pb::Record& record);
  void Convert(const note::Exception& from, pb::Record& record);
  void Convert(const note::GuardStop& from, pb::Record& record);
  void Convert(const note::Limitation& from, pb::Record& record);
  void Convert(const note::Unseen& from, pb::Record& record);
  void Convert(const note::CurrentTest& from, pb::Record& record);

  const uint64_t started_ns_;
  BatchLog& log_;
  StreamEncoder encoder_;
  Stacks stacks_;
  CallKinds kinds_{encoder_, stacks_};
  OpenCalls open_{encoder_};
  StreamProgress progress_{encoder_, open_};
  Samples samples_{encoder_, stacks_};

  uint64_t complete_to_ns_ = 0;
  uint64_t gpu_polled_ns_ = 0;
  bool has_groups_ = false;
  bool has_nccl_ = false;
  std::set<uint32_t> joining_;
  std::set<uint32_t> closing_;
  // Sequence number, thread, and whether it waits for the GPU.
  std::set<std::tuple<uint64_t, uint32_t, bool>> blocked_;
  std::optional<CapturedSite> last_backward_;
  uint32_t calls_in_last_backward_ = 0;
};

}  // namespace lockstep
