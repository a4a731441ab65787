// How long ranks work and wait in each round of a job's loop, and who that holds up.
#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/model/call.h"
#include "collector/model/window.h"

namespace lockstep {

struct Attempt;
struct Process;

// What the thread that makes a process's calls was seen to do, for so long.
struct Sample {
  enum class Activity {
    kCode,
    kIdle,  // Asleep inside a library, which may be a wait for a call.
    kGc,
    kDevice,   // Its GPU had work that came before any call.
    kStarved,  // Ready to run and without a core. This time is also in another sample.
  };

  Activity activity = Activity::kCode;
  Micros time = 0;
  Interned<Site> site;  // Null if unknown.
  uint32_t leg = 0;     // Of its lap.
};

// The parts of a rank's own time that are not its code's.
struct Hindrance {
  Micros gc = 0;
  Micros starved = 0;
  Micros device = 0;

  void Add(const Hindrance& more, int sign = 1) {
    gc += sign * more.gc;
    starved += sign * more.starved;
    device += sign * more.device;
  }
};

// A round is a step, or a part of one where calls do not show the steps.
struct RoundMark {
  uint32_t round = 0;
  int32_t step = 0;  // The loop's counter, or else the round's number.
};

// One process's way through one round.
struct Lap {
  // A leg ends with a collective that no rank of the world leaves before all have come.
  static constexpr uint32_t kLegs = 16;

  Micros own = 0;
  Micros wait = 0;
  Micros blur = 0;  // By how much sampling or polling may have put these out.
  Hindrance hindrance;
  Micros longest_gap = 0;  // Between two calls.
  Interned<CallSpec> after_longest_gap;
  std::array<uint16_t, kLegs> own_ms_by_leg{};
};

// Time that was lost in a stretch of rounds.
struct Losses {
  struct Place {
    Interned<Site> site;
    Micros time = 0;
  };

  // A single stall is no slowdown, so the largest loss counts as the second largest.
  Micros Recurring() const { return lost - largest[0] + largest[1]; }
  // Whether it has cost so little since it began that it is over, by this time of its world.
  bool HasFaded(Micros elapsed) const;

  Micros lost = 0;
  Micros early = 0;  // Of that, in the job's first rounds.
  std::array<Micros, 2> largest{};
  Micros late = 0;      // More than was lost where several ranks were late at once.
  Hindrance hindrance;  // Beyond that of the ranks that were on time.
  uint32_t rounds = 0;
  std::vector<RoundMark> marks;  // Of the first ones.
  RoundMark last;
  Micros from = 0;  // In its world's elapsed time, as is `until`.
  Micros until = 0;
  Micros began_at = 0;
  bool is_significant = false;
  std::vector<Place> places;  // Where the most samples of these rounds fell.
  double sampled_laps = 0;    // The part of a lap, where it was late in only some legs.
  Interned<CallSpec> call;    // The one that it came late to, or that was slow.
};

struct ProcessPace {
  // The thread that is followed, and how many calls others have made since its last.
  uint32_t thread = 0;
  uint32_t calls_by_others = 0;
  bool has_begun = false;
  bool is_whole = false;  // The lap has no gap.
  bool is_sampled = false;
  bool has_messages = false;
  uint32_t round = 0;
  std::optional<int32_t> step;
  Micros entered_us = 0;
  Micros finished_us = 0;
  Lap lap;
  uint32_t meetings = 0;  // Collectives that could end a leg, in this lap and in the last.
  uint32_t usual_meetings = 0;
  uint32_t leg_us = 0;          // Own time that is too little to have been counted for a leg.
  std::vector<Sample> samples;  // Since its last entry or finish.
  Micros sampling_interval = 0;

  // What ends a round: a counter that changes, or else a call that comes again.
  struct Counter {
    uint64_t source = 0;
    int32_t value = 0;
    int32_t epoch = 0;
    int32_t top = 0;        // Its value before it last began again.
    uint32_t restarts = 0;  // In a row, within an epoch.
  } counter;
  struct Anchor {
    Interned<CallSpec> spec;
    uint64_t channel = 0;
    uint32_t calls_since = 0;
    uint32_t patience = 0;
  } anchor;

  Micros lag = 0;  // Own time beyond its peers' that nobody has waited for yet.
  Micros kept_waiting = 0;
  std::bitset<Lap::kLegs> turn_legs;  // Its turns within the round that is being compared.
  std::unique_ptr<Losses> losses;
  std::unique_ptr<Losses> turns;  // Its part of its world's `turns`.
};

// A whole run in a bounded number of cells. Neighbours are merged as it grows.
struct StepHistory {
  static constexpr size_t kMaxColumns = 256;
  static constexpr Rank kMaxRows = 64;

  struct Cell {
    float late = 0;  // Microseconds, over the column's rounds, of the row's latest rank in each.
    Rank latest = 0;
  };
  struct Column {
    RoundMark first;
    RoundMark last;
    uint32_t rounds = 0;
    Micros length = 0;
    Micros lost = 0;
    std::vector<Cell> cells;
  };

  Rank ranks = 0;
  Rank ranks_per_row = 1;
  uint32_t rounds_per_column = 1;
  std::vector<Column> columns;
};

// The ranks of one world, which are compared with each other.
struct WorldPace {
  struct Round {
    struct Entry {
      Process* process;
      Lap lap;
      Micros late = 0;
    };

    uint32_t reported = 0;
    Micros began_at = 0;
    std::optional<int32_t> step;
    std::vector<Entry> entries;  // Of the laps that are whole.
    std::vector<std::pair<Process*, Sample>> samples;
    Micros slow_calls = 0;  // Beyond their usual time, once every member had entered.
    Micros slowest = 0;
    Interned<CallSpec> slowest_call;
    uint32_t slowest_group = 0;
  };

  uint32_t size = 0;
  uint32_t begun = 0;
  uint32_t ended = 0;
  uint32_t absent = 0;  // Ranks that rounds have stopped waiting for.
  uint32_t next_round = 0;
  PositionWindow<Round> rounds;  // From `next_round` on.

  uint32_t rounds_compared = 0;
  Micros elapsed = 0;  // The lengths of those.
  Micros usual_own = 0;
  std::optional<Micros> usual_least_wait;
  double laps_on_time = 0;
  std::unordered_map<uint64_t, Micros> usual_places;  // Sampled in those, by Site::path.

  bool has_significant_losses = false;
  Losses turns;  // The rounds in which any rank was very late.
  Losses network;
  uint32_t network_group = 0;
  StepHistory history;
};

// The usual time of a channel's collectives once all have entered, for the latest few signatures.
struct UsualTimes {
  struct Entry {
    uint32_t signature = 0;
    uint32_t time = 0;
  };
  std::array<Entry, 16> entries{};
};

// For how long each process of an attempt has held up its peers, the round under way included.
class KeptWaiting {
 public:
  explicit KeptWaiting(const Attempt& attempt);
  Micros By(const Process& process) const;

 private:
  struct Usual {
    uint32_t round = 0;
    Micros own = 0;
    Micros wait = 0;
  };
  std::unordered_map<uint32_t, Usual> by_world_;
};

}  // namespace lockstep
