#pragma once

#include <any>
#include <optional>
#include <utility>
#include <vector>

#include "collector/diagnosis/context.h"
#include "collector/diagnosis/grades.h"
#include "collector/model/attempt.h"
#include "collector/model/settings.h"

namespace lockstep {

// What can follow from what. A diagnosis is folded only into one that comes before it: in an
// earlier layer, or at an earlier time in its own.
enum class Layer {
  kSetUp,
  kCalls,
  kEvents,      // Ends, and waits that are errors.
  kLastResort,  // A failure with no other cause in sight.
  kAdvice,      // Warnings and notes.
};

// Parts of a job, by id.
struct Parts {
  std::vector<uint64_t> processes;
  std::vector<uint32_t> groups;
  std::vector<std::pair<uint64_t, uint64_t>> positions;  // Channel and position.
};

// What a check concludes. It holds values only, so it can be worded at any later time.
struct Diagnosis {
  Diagnosis(Kind kind, Severity severity, Grounds grounds, Layer layer, std::any evidence)
      : kind(kind),
        severity(severity),
        grounds(grounds),
        layer(layer),
        evidence(std::move(evidence)) {}

  Kind kind;
  Severity severity;
  Grounds grounds;
  Layer layer;
  std::any evidence;  // Of a type that its check declares, and that wording has an entry for.

  uint64_t id = 0;  // Stays while the details change. Unique within its check.
  Ranks culprits;
  Ranks waiting;
  std::vector<Quote> quotes;  // If its check gives none, the engine gives those of its ranks.
  uint32_t count = 1;
  Micros began_at = 0;
  std::optional<Micros> closed_at;
  bool awaits_members = false;       // More may yet arrive and change the blame.
  bool is_left_to_launcher = false;  // It has a restart to spare.
  bool is_held_back = false;         // It explains others already, but is not to be said yet.

  // The channel and position of its call, where `explains` and `concerns` name none.
  std::optional<std::pair<uint64_t, uint64_t>> call_at;
  Context context;  // Set by collector/context.

  // For folding.
  Micros order = 0;  // Within its layer.
  Parts explains;    // What happens to these follows from it, at a position and from there on.
  Parts concerns;    // It follows from an error that explains any of these,
  Ranks follows_blame_of_any;      // or that blames any of these,
  Ranks follows_blame_of_all;      // or from errors that blame all of these,
  bool follows_any_error = false;  // or from any error at all.
  uint64_t merges_as = 0;          // Those with the same number, other than 0, are one finding.

  Ranks merged_culprits;  // Set by folding: those of its culprits that did the same elsewhere.
  uint64_t check = 0;     // Set by the engine.

  bool EndsJob() const {
    return severity == Severity::kError && grounds != Grounds::kInferred && !closed_at &&
           !is_left_to_launcher;
  }
};

using Diagnoses = std::vector<Diagnosis>;

// All that a check may read.
struct CheckInput {
  const Attempt& attempt;
  const Settings& settings;
  Micros now = 0;
  bool is_last = false;  // No more records will come, so nothing is worth waiting for.
  Micros report_interval = 0;
  std::optional<Interruption> interruption;  // Received by the collector's own `lockstep run`.

  bool HasPassed(Micros since, Micros grace) const { return is_last || now - since >= grace; }
  // As HasPassed, and with time for every sender of a large job to have reported.
  bool HasHeardOut(Micros since, Micros grace) const {
    return HasPassed(since, grace == 0 ? 0 : grace + report_interval);
  }
};

}  // namespace lockstep
