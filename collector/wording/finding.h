#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "collector/diagnosis/grades.h"
#include "collector/model/site.h"

// A diagnosis in words, as reports show it. All text may hold a job's own, unescaped.
namespace lockstep {

enum class Verdict { kFault, kSuspect, kOk, kUnknown };

std::string_view NameOf(Kind kind);
std::string_view NameOf(Severity severity);
std::string_view NameOf(Grounds grounds);
std::string_view NameOf(Verdict verdict);
std::string_view NameOf(FaultOrigin origin);
std::string_view NameOf(SlowCause cause);

struct CodeLine {
  std::string file;  // A library's name, for code with no debug information.
  uint32_t line = 0;
  std::string function;
  std::string source;

  bool operator==(const CodeLine&) const = default;
};

struct CitedSite {
  using Labels = std::vector<std::pair<std::string, std::variant<std::string, int64_t>>>;

  Ranks ranks;
  CodeLine code;
  Labels labels;
  std::vector<CodeLine> callers;  // The job's own, innermost first.

  bool operator==(const CitedSite&) const = default;
};

// The calls of ranks that differ, side by side.
struct AlignedCalls {
  struct Cell {
    std::string call;  // Empty if the ranks have not got there.
    std::string where;
    bool operator==(const Cell&) const = default;
  };
  struct Row {
    uint64_t call = 0;  // Counted from 1.
    bool marked = false;
    std::vector<Cell> cells;
    bool operator==(const Row&) const = default;
  };

  std::string group;
  std::vector<Ranks> columns;
  std::vector<Row> rows;
  std::string group_label;  // As `group`, by the name that the user gave it, if any.

  bool operator==(const AlignedCalls&) const = default;
};

// One step of a cycle or chain: `ranks` wait in `call` for `waits_for`.
struct WaitStep {
  Ranks ranks;
  std::string call;
  std::string where;
  std::string group;
  Ranks waits_for;
  std::string group_label;

  bool operator==(const WaitStep&) const = default;
};

struct Whereabouts {
  Ranks ranks;
  std::string host;  // Of the first, as is the pid.
  uint32_t pid = 0;
  std::string state;
  std::vector<CodeLine> stack;  // Innermost first.
  std::vector<std::string> last_calls;

  bool operator==(const Whereabouts&) const = default;
};

struct SuspectHost {
  std::string host;
  std::vector<std::string> evidence;

  bool operator==(const SuspectHost&) const = default;
};

struct LogLine {
  std::string file;
  uint64_t line = 0;
  std::string text;

  bool operator==(const LogLine&) const = default;
};

struct Finding {
  Kind kind = Kind::kMismatch;
  Severity severity = Severity::kNote;
  Grounds grounds = Grounds::kInferred;
  Ranks culprits;
  Ranks waiting;
  std::string summary;
  std::optional<int64_t> step;               // The outermost loop's counter where the drift began.
  std::optional<CodeLine> decision;          // The statement that sent the ranks apart.
  std::vector<std::string> decision_values;  // "len(boxes) = 0 on rank 1"
  std::optional<int64_t> last_trusted_step;  // Set if wrong results were handed out after it.
  std::string test;                          // pytest's id of the test in which it arose.
  FaultOrigin origin = FaultOrigin::kUnknown;
  std::vector<std::string> origin_evidence;
  std::vector<std::string> unread;  // Sources of such evidence that were missing or hung.
  std::vector<SuspectHost> suspect_hosts;
  std::vector<std::string> details;
  std::vector<CitedSite> sites;
  std::optional<AlignedCalls> aligned;
  std::vector<WaitStep> waits;
  std::vector<Whereabouts> whereabouts;
  std::vector<LogLine> log_lines;
  std::string advice;
  uint32_t count = 1;
  // Unix time on the collector's clock.
  Micros began_at = 0;
  std::optional<Micros> closed_at;  // The wait ended.
  // More members may yet arrive and change the blame.
  bool awaits_members = false;
  // Whether it is reason enough for --on-fault abort.
  bool ends_job = false;

  // Set by the engine.
  std::string job;                 // As its launcher names it, or empty.
  std::string job_label;           // As people do.
  uint32_t attempt_serial = 0;     // Index into Model::attempts.
  std::vector<std::string> hosts;  // Of the first few culprits.

  // Set by its log.
  uint32_t id = 0;
  uint32_t revision = 0;
  uint32_t attempt = 0;
  Micros detected_at = 0;
  bool withdrawn = false;  // Later records refuted it, or showed it to follow from another.

  bool operator==(const Finding&) const = default;
};

// Time that a job loses again and again. It is no fault.
struct Slowdown {
  SlowCause cause = SlowCause::kCode;
  Ranks ranks;
  std::vector<std::string> hosts;  // Of the first few.
  std::string summary;
  std::vector<CitedSite> sites;  // The costliest line and its callers, then other lines.
  std::string advice;
  Micros lost = 0;
  double share = 0;            // Of the run.
  std::vector<int64_t> steps;  // The first ones.
  uint32_t step_count = 0;
  int64_t last_step = 0;
  uint32_t every = 0;      // So many steps, or 0 if they come unevenly.
  Micros began_after = 0;  // The first call.
  Micros began_at = 0;
  bool goes_on = false;
  std::string job;
  std::string job_label;
  uint32_t attempt = 0;
  uint32_t attempt_serial = 0;
};

struct UncheckedCalls {
  std::string reason;  // A fixed word, for programs.
  uint64_t calls = 0;
  std::string because;
};

// Of a library that the job uses.
struct UnseenCollectives {
  std::string library;  // A fixed word, for programs.
  std::string title;
  std::string summary;
  std::string advice;
};

struct Report {
  Verdict verdict = Verdict::kUnknown;
  uint32_t ranks = 0;
  uint32_t ranks_without_file = 0;        // Their trace or dump is absent, or unreadable.
  uint64_t collectives = 0;               // Calls recorded, over all ranks.
  uint32_t processes = 0;                 // Those that loaded PyTorch or NCCL, ranks or not.
  std::vector<Finding> findings;          // The root cause first.
  std::vector<UncheckedCalls> unchecked;  // The most calls first.
  std::vector<std::string> limitations;   // What could not be seen.
  std::vector<Slowdown> slowdowns;        // The costliest first.
  std::string why_unknown;                // If the source can say why it saw no call.
  std::vector<UnseenCollectives> unseen;  // The limitations have these too.
};

}  // namespace lockstep
