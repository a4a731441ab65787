#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "collector/checks/round.h"
#include "collector/checks/wait_causes.h"

namespace lockstep {

// Follows waits through time: a cycle becomes an error once confirmed, and a long wait a note, a
// warning or an error, which is closed when the wait ends.
class WaitCheck {
 public:
  // Ranks that time out or are killed in a wait that is already an error are its victims. Call it
  // before the endings are judged.
  void MarkVictims(Round& round) const;
  void Run(Round& round);

 private:
  // A cause as it has been seen from round to round, whether or not it is worth a word yet.
  struct Sighting {
    Micros first_at = 0;
    Micros first_age = 0;
    Micros last_at = 0;
  };

  // All the times that one place was waited at for one reason.
  struct Episode {
    Finding finding;
    uint64_t sighting = 0;
    Micros waited = 0;  // As the finding words it.
    // The longest wait. It is over when this call or join has finished.
    Process* process = nullptr;
    uint64_t sequence = 0;
    const Seat* joining = nullptr;
    Micros entered_us = 0;
    std::string place;
    std::vector<const Process*> caught;
    bool folded = false;
  };

  void Survey(Round& round, Micros min_age, bool cycles);
  uint64_t Sight(const Round& round, const WaitGraph& graph, WaitCause& cause);
  void Consider(Round& round, const WaitGraph& graph, WaitCause cause);
  void CloseFinished(const Round& round);

  std::map<uint64_t, Sighting> sightings_;
  std::vector<Episode> episodes_;
  std::map<uint64_t, size_t> episode_by_place_;
  Micros surveyed_at_ = 0;
};

}  // namespace lockstep
