#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "collector/ledger.h"
#include "collector/model/model.h"
#include "collector/settings.h"

namespace lockstep {

// One pass of the checks over one attempt. They run most fundamental first, and each tells the
// later ones what it has explained, so that consequences are not reported as causes.
struct Round {
  const Model& model;
  Attempt& attempt;
  const Settings& settings;
  bool is_last = false;  // No more records will come, so nothing is worth waiting for.

  Claims claims;
  bool has_error = false;
  bool interrupted = false;
  std::set<Rank> blamed;
  // Whatever happens to these from now on follows from a finding, or from one about to be made.
  std::unordered_set<const Process*> caught;
  std::unordered_set<const Group*> broken_groups;
  // Where the errors on a channel began.
  std::unordered_map<const Channel*, uint64_t> drift_began;

  Micros now() const { return model.now; }
  bool HasPassed(Micros since, Micros grace) const { return is_last || now() - since >= grace; }
  // As HasPassed, and with time for every sender of a large job to have reported.
  bool HasHeardOut(Micros since, Micros grace) const {
    return HasPassed(since, grace == 0 ? 0 : grace + ReportInterval(model.live_processes));
  }

  void Claim(std::string key, Finding finding) {
    if (finding.severity == Severity::kError && !finding.closed_at) {
      has_error = true;
      blamed.insert(finding.culprits.begin(), finding.culprits.end());
    }
    claims.emplace_back(std::move(key), std::move(finding));
  }
};

}  // namespace lockstep
