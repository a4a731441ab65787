// Wording for ranks that have parted while their calls match.
#include "collector/checks/drift.h"

#include "collector/wording/entries.h"

namespace lockstep {

LOCKSTEP_WORDING(DriftedCounter, drift) {
  const Ranks& culprits = out.finding.culprits;
  const std::string missed = out.redactor.Counter(drift.counter, drift.missed_value);
  out.Summary("{} skipped the {} for {}, so {} was paired with {} on {}", NameRanks(culprits),
              out.NameAt(drift.missed), missed,
              out.redactor.Counter(drift.counter, drift.made_value), missed,
              NameRanks(drift.others));
  out.Date(drift.when, 1);
  out.Decide(drift.decision);
  out.Detail(
      "The calls match in size and dtype, so nothing hangs yet. Instead, values from different "
      "iterations are combined.");
  out.Advise(advice::kDroppedStep);
  out.Cite(drift.others, drift.missed);
  out.Cite(culprits, drift.made);
}

LOCKSTEP_WORDING(SwappedLines, swap) {
  out.Summary("{} made the {} before the {}, and {} the other way round",
              NameRanks(out.finding.culprits), out.NameAt(swap.second), out.NameAt(swap.first),
              NameRanks(swap.others));
  out.Date(swap.when);
  out.Detail(
      "The calls match in size and dtype, so nothing hangs. Instead, values from different lines "
      "are combined.");
  out.Advise(advice::kCallOrder);
  out.Cite(out.finding.culprits, swap.second);
  out.Cite(swap.others, swap.first);
}

}  // namespace lockstep
