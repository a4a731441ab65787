#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "collector/model/settings.h"
#include "collector/wording/finding.h"

namespace lockstep {

struct Model;
class CallObserver;
class Redactor;

// Turns facts into findings. It is a pure function of what it is given and in which order: it
// reads no clock, so a live run and a replay of its trace agree.
class Engine {
 public:
  struct Receipt {
    enum class Outcome { kRead, kRepeated, kOutOfTurn, kMalformed };
    Outcome outcome = Outcome::kMalformed;
    uint64_t process_id = 0;
    uint64_t next_number = 0;  // The batch expected from that process now.
    bool has_ended = false;
    uint32_t world_size = 0;  // As its launcher says.
  };

  explicit Engine(Settings settings = {});
  ~Engine();

  void Configure(Settings settings);
  // For senders that can be asked again. A batch past a hole is then out of turn until its sender
  // has gone back, even if it starts a chapter.
  void ExpectResends();
  // Unix time on the collector's clock, for all that follows. It never goes back.
  void SetTime(Micros now);
  // Throws InputError for a batch of a newer format.
  Receipt Ingest(std::string_view batch);
  // Changes nothing, but in a large job it makes these processes' next batches much quicker.
  static constexpr size_t kBatchesExpectedTogether = 8;
  void Expect(std::span<const uint64_t, kBatchesExpectedTogether> processes);
  // A `lockstep run` received the signal: the collector's own, or the one that relays `process`.
  void Interrupt(uint32_t signal);
  void InterruptJobOf(uint64_t process, uint32_t signal);
  // Records are waiting to be read, so a process that seems silent may not be.
  void NoteBacklog();
  // Runs the checks, and returns the findings that are new, revised or withdrawn.
  std::vector<Finding> Check();
  // The last check, which waits for no further records.
  std::vector<Finding> Conclude();
  // Keeps the findings as they are, whatever follows: lockstep itself is about to end the job.
  void Freeze();
  void FreezeJobOf(uint64_t process);

  // For files. What follows is another run, with its own clock, attempts, abort and interruption.
  // `may_lack_processes`: it is read from senders' files, of which some may be absent.
  void BeginRun(bool may_lack_processes);
  // For files. The process's next records are unreadable, so it counts as silent until more come.
  void NoteLoss(uint64_t process_id);

  // For files. Some are damaged, so a rank without records may only have lost them.
  void NoteDamage();

  // For a source other than a sender's batches, which states its own Facts.
  Model& model_for_facts();

  // `observer` is told of each call from now on. Null ends that.
  void Observe(CallObserver* observer);
  const Model& model() const;

  Report MakeReport() const;
  // Those of the report, worded again.
  std::vector<Finding> Findings(Redactor& redactor) const;
  std::vector<Slowdown> Slowdowns(Redactor& redactor) const;
  uint32_t ranks() const;
  // The least time between a sender's batches that the checks allow for.
  Micros report_interval() const;
  // What the last check wants of senders that fold or report seldom.
  struct Request {
    uint64_t process = 0;
    std::optional<uint64_t> counts_at;  // Of its ragged exchanges. Otherwise only a report.
  };
  const std::vector<Request>& requests() const;
  // Some process has not ended, or a member of the newest attempt has not been heard from.
  bool AwaitsRecords() const;
  // How long the next check can wait if no records arrive.
  Micros LongestPause() const;
  // Ids of the processes that have not ended: all, or those that a finding blames.
  std::vector<uint64_t> LiveProcesses() const;
  std::vector<uint64_t> LiveCulprits(const Finding& finding) const;
  // Ended ones too. Its launchers come first.
  std::vector<uint64_t> ProcessesOf(uint32_t attempt_serial) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
