#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "proto/lockstep.pb.h"
#include "proto/steps.h"

namespace lockstep {

class StreamVisitor {
 public:
  virtual ~StreamVisitor() = default;

  // Reading begins, or the sender has dropped its definitions: earlier ones are void. `resumed`
  // says that it begins after the stream's start. Batches lost later come as a Gap.
  virtual void OnChapter(const pb::Process& process, bool resumed) = 0;
  // Every record but steps. Each definition comes once and takes the next number of its type, from
  // 0. Ids within it have been checked and turned into these numbers.
  virtual void OnRecord(const pb::Record& record) = 0;
  virtual void OnEnter(uint32_t kind, uint64_t sequence, uint64_t time_us,
                       std::span<const int64_t> integers) = 0;
  virtual void OnFinish(uint64_t sequence, uint64_t time_us) = 0;
  // For ReadFoldedSteps. False if they are malformed, as they are to a reader of senders' files.
  virtual bool OnFoldedSteps(std::string_view /*words*/, StepContext& /*steps*/,
                             uint64_t& /*next_sequence*/) {
    return false;
  }
};

// Without parsing the batch. 0 if it starts a chapter, or is not laid out as senders do it.
uint64_t PeekProcessId(std::string_view batch);

// Lets a decoder read `batch` although earlier ones are missing. For files: a sender can be asked.
void MarkAfterLoss(pb::Batch& batch);

// Reads one process's batches, which may be repeated, missing or malformed.
class StreamDecoder {
 public:
  enum class Result {
    kRead,
    kRepeated,
    // An earlier batch is missing. Reading goes on with it, at the next chapter, or after
    // MarkAfterLoss.
    kOutOfTurn,
    kMalformed,  // Read in part. Reading goes on at the next chapter.
  };

  // Throws InputError for a newer format.
  Result Read(const pb::Batch& batch, StreamVisitor& visitor);
  uint64_t next_number() const { return next_number_; }

 private:
  // Numbers definitions as they are seen. Only a reader that missed some needs a table for that.
  class Numbering {
   public:
    std::optional<uint32_t> Find(uint64_t id) const;
    // False if there are too many.
    bool Add(uint32_t id);

   private:
    uint32_t in_order_ = 0;
    std::map<uint64_t, uint32_t> others_;
  };
  struct Kind {
    uint32_t counters = 0;
    uint32_t group = 0;
    pb::Channel::Type type = pb::Channel::COLLECTIVE;
    int32_t peer = 0;
    int32_t tag = 0;
  };
  struct Edition {
    uint32_t number = 0;
    Numbering frames;
    Numbering sites;
    Numbering kinds;
    std::vector<Kind> kind_details;
  };
  struct Reading;

  bool ReadBody(const pb::Batch& batch, bool follows_gap, bool is_new_edition,
                StreamVisitor& visitor);
  bool ReadRecap(const std::string& bytes, Reading& reading);
  bool ReadRecord(const pb::Record& record, Reading& reading);
  bool ReadSite(const pb::Record& record, StreamVisitor& visitor);
  void ReadSamples(const pb::Record& record, StreamVisitor& visitor);
  bool ReadKind(const pb::Record& record, StreamVisitor& visitor);
  bool ReadSteps(const std::string& bytes, Reading& reading);
  bool Enter(uint64_t id, Reading& reading);

  bool readable_ = false;
  // Batches are missing, so an unknown id is no mistake, and what is repeated is worth reading.
  bool has_lost_ = false;
  uint64_t next_number_ = 0;
  uint64_t next_sequence_ = 1;
  Edition edition_;
  std::optional<pb::Process> process_;
  std::set<uint32_t> groups_;
};

}  // namespace lockstep
