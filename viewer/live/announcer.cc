#include "viewer/live/announcer.h"

#include <algorithm>
#include <utility>

#include "viewer/live/say.h"
#include "viewer/reports/slowdown_text.h"
#include "viewer/reports/text_report.h"

namespace lockstep {

void Announcer::OnCheck(LiveCollector& /*collector*/, const std::vector<Finding>& changes) {
  const bool brings_error = std::ranges::any_of(changes, [](const Finding& finding) {
    return finding.severity == Severity::kError && !finding.withdrawn;
  });
  for (const Finding& finding : changes) Print(finding, brings_error);
}

void Announcer::OnAbort(const Report& report) {
  for (const Finding& finding : report.findings) {
    const auto printed = printed_.find(finding.id);
    if (finding.severity == Severity::kError && printed != printed_.end() &&
        (printed->second.whereabouts != finding.whereabouts ||
         printed->second.origin != finding.origin)) {
      Say(Headline(finding, " (revised)") + "\n" + Body(finding));
    }
  }
}

void Announcer::OnConclusion(const Report& report) {
  Say((report.verdict == Verdict::kFault ? "" : SlowdownsText(report, false)) + Outcome(report));
}

void Announcer::Print(const Finding& finding, bool brings_error) {
  const auto [entry, is_new] = printed_.try_emplace(finding.id, finding);
  const Finding before = std::exchange(entry->second, finding);
  if (finding.withdrawn) {
    printed_.erase(entry);
    const bool is_replaced = brings_error && finding.severity != Severity::kError;
    if (!is_replaced && finding.severity != Severity::kNote)
      Say(Headline(finding, " (withdrawn)") + "\n");
  } else if (is_new || finding.severity < before.severity) {
    Say(Headline(finding) + "\n" + Body(finding));
  } else if (finding.count > 1 && finding.severity != Severity::kError) {
    return;  // Said once per site.
  } else if (finding.closed_at && !before.closed_at) {
    Say(Headline(finding, " (over)") + "\n");
  } else if (finding.summary != before.summary ||
             (finding.origin == FaultOrigin::kMachine && before.origin != finding.origin)) {
    const bool same_body = finding.kind == before.kind && finding.advice == before.advice &&
                           finding.whereabouts == before.whereabouts;
    Say(Headline(finding, " (revised)") + "\n" + (same_body ? "" : Body(finding)));
  } else {
    entry->second.whereabouts = before.whereabouts;
  }
}

}  // namespace lockstep
