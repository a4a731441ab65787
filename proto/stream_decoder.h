#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "proto/lockstep.pb.h"

namespace lockstep {

class StreamVisitor {
 public:
  virtual ~StreamVisitor() = default;

  // Earlier definitions are void. `resumed` says that batches before this one were not seen.
  virtual void OnChapter(const pb::Process& process, bool resumed) = 0;
  // Every record but steps. Ids within a definition have been checked.
  virtual void OnRecord(const pb::Record& record) = 0;
  virtual void OnEnter(uint32_t kind, uint64_t sequence, uint64_t time_us,
                       std::span<const int64_t> integers) = 0;
  virtual void OnFinish(uint64_t sequence, uint64_t time_us) = 0;
};

// Reads one process's batches, which may be repeated, missing or malformed.
class StreamDecoder {
 public:
  enum class Result {
    kRead,
    kRepeated,
    kOutOfTurn,  // An earlier batch is missing. Reading goes on with it, or at the next chapter.
    kMalformed,  // Read in part. Reading goes on at the next chapter.
  };

  // Throws InputError for a newer format.
  Result Read(const pb::Batch& batch, StreamVisitor& visitor);
  uint64_t next_number() const { return next_number_; }

 private:
  struct Kind {
    uint32_t first_integer = 0;
    uint32_t integer_count = 0;
  };

  bool ReadRecord(const pb::Record& record, StreamVisitor& visitor);
  bool ReadSteps(std::span<const uint64_t> words, StreamVisitor& visitor);

  bool readable_ = false;
  uint64_t next_number_ = 0;
  uint64_t next_sequence_ = 1;
  uint64_t step_time_us_ = 0;
  uint32_t frame_count_ = 0;
  uint32_t site_count_ = 0;
  std::vector<Kind> kinds_;
  std::vector<int64_t> integers_;
};

}  // namespace lockstep
