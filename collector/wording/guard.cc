// Calls that `run --guard` stopped.
#include "collector/checks/guard_stops.h"
#include "collector/wording/entries.h"

namespace lockstep {

LOCKSTEP_WORDING(StoppedCall, stopped) {
  if (!stopped.calls) {
    out.Summary("the guard stopped a collective in {}, because its members disagreed",
                NameGroup(stopped.group));
    return out.Detail(
        "lockstep no longer has the details of these calls. Each rank's exception lists them.");
  }
  Word(out, *stopped.calls);
  if (stopped.suspect_key != nullptr && stopped.reference_key != nullptr &&
      !stopped.suspect_key->IsList()) {
    const std::string suspect = out.Key(*stopped.suspect_key);
    const std::string reference = out.Key(*stopped.reference_key);
    const std::string& summary = out.finding.summary;
    if (summary.find(suspect) == summary.npos || summary.find(reference) == summary.npos)
      out.Summary(", so {} would have been paired with {}", reference, suspect);
  }
  out.Detail("The guard stopped this call{}, and each member got an error in place of its result.",
             stopped.reason == GuardStop::Reason::kLine
                 ? " because the ranks reached it from different lines"
                 : "");
  if (const Kind kind = stopped.calls->kind(); kind == Kind::kSkipped || kind == Kind::kExtra)
    out.Detail(
        "The ranks went no further, so it is also possible that they had the same calls in a "
        "different order.");
}

}  // namespace lockstep
