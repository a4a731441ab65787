#pragma once

#include <string>

#include "collector/model/model.h"
#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/layout.h"

namespace lockstep::dumps {

// A source that has read the recorders itself, and so knows more of their processes.
class Witness {
 public:
  virtual void Introduce(Rank rank, Facts::Introduction& introduction) const = 0;
  // Called once the rank's calls have been stated.
  virtual void Testify(Rank rank, Facts& facts) const = 0;

 protected:
  ~Witness() = default;
};

// States what the job's dumps show. `name` must be the job's alone. Advances `progress` by one for
// each rank.
void StateFacts(const Job& job, const std::string& name, const Layout& layout,
                const Catalogue& catalogue, Model& model, Progress& progress,
                const Witness* witness = nullptr);

}  // namespace lockstep::dumps
