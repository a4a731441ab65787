#include "viewer/reports/slowdown_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "collector/wording/phrases.h"
#include "viewer/reports/columns.h"
#include "viewer/reports/text_report.h"

namespace lockstep {

std::string SlowdownsText(const Report& report, bool names_jobs) {
  constexpr size_t kMaxShown = 5;
  const size_t shown = std::min(report.slowdowns.size(), kMaxShown);
  std::string text;
  for (const Slowdown& slowdown : std::span(report.slowdowns).first(shown)) {
    std::vector<Row> rows;
    for (const CitedSite& site : slowdown.sites) {
      const bool is_caller = std::ranges::count(slowdown.sites[0].callers, site.code) > 0;
      rows.push_back({(is_caller ? "  from " : "") + Where(site.code), site.code.source});
    }
    text += fmt::format("lockstep: slow: {}{}\n\n", Printable(slowdown.summary),
                        slowdown.attempt > 0 ? fmt::format(" (restart {})", slowdown.attempt) : "");
    text += Columns(std::move(rows), "  ");
    text += Paragraph(fmt::format(
        "It began {} after the first call, on {}{}.", NameDuration(slowdown.began_after),
        fmt::join(slowdown.hosts, ", "), names_jobs ? ", in job " + slowdown.job_label : ""));
    text += Paragraph(slowdown.advice) + "\n";
  }
  if (shown == report.slowdowns.size()) return text;
  return text + fmt::format("  The JSON report has {}.\n\n",
                            Count(report.slowdowns.size() - shown, "more slowdown"));
}

}  // namespace lockstep
