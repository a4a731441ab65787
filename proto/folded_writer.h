#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "proto/folded_steps.h"
#include "proto/lockstep.pb.h"
#include "proto/stream_encoder.h"

namespace lockstep {

// A frame, a site or a kind of call, without the ids of its parts.
struct FoldedDefinition {
  pb::Record record;
  std::vector<std::shared_ptr<FoldedDefinition>> parts;  // A site's frames, or a kind's site.
  uint64_t serial = 0;
  uint32_t edition = 0;  // The last that stated it, under `id`.
  uint32_t id = 0;
};

// Writes the batches of a folded stream. It states each definition once, however often the
// sender has dropped and made it again.
class FoldedWriter {
 public:
  using Definition = std::shared_ptr<FoldedDefinition>;

  Definition Define(pb::Record record, std::vector<Definition> parts);
  // Bounds memory on both ends, where shapes or keys never repeat.
  void ForgetDefinitionsIfMany();

  // Whether the batch at this time is to start a chapter.
  bool IsChapterDue(uint64_t process_id, uint64_t time_us) const;
  void EndChapter() { chapter_.is_over = true; }
  void EndEdition() { chapter_.is_over = edition_.is_over = true; }
  void StartChapter(const pb::Process& process, uint64_t time_us, std::vector<pb::Record> standing);

  uint32_t IdOf(FoldedDefinition& definition);
  void Add(pb::Record record);
  void AddWords(std::initializer_list<uint64_t> words);
  void AddBytes(std::string_view bytes);
  void AddTimed(FoldedStep step, uint64_t operand, uint64_t time_us);
  void AddCounters(std::span<const int64_t> integers);
  // With the number and the times of `original`.
  EncodedBatch Take(const pb::Batch& original);

 private:
  std::string& OpenSteps();

  std::unordered_map<std::string, Definition> definitions_;
  uint64_t next_serial_ = 0;
  size_t kinds_ = 0;
  struct Edition {
    uint32_t number = kFirstFoldedEdition;
    bool is_over = false;
    std::unordered_map<int, uint32_t> ids_given;  // By type of record.
    pb::Recap stated;
  } edition_;
  struct Chapter {
    bool is_over = true;
    uint64_t started_us = 0;
    size_t bytes = 0;
    size_t definition_bytes = 0;
  } chapter_;

  pb::Batch batch_;
  StepContext steps_;
};

}  // namespace lockstep
