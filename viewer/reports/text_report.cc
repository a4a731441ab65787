#include "viewer/reports/text_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <vector>

#include "collector/wording/phrases.h"
#include "viewer/reports/columns.h"
#include "viewer/reports/overview_text.h"
#include "viewer/reports/slowdown_text.h"
#include "viewer/reports/suspect_hosts.h"

namespace lockstep {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kMaxSourcesShown = 3;
constexpr size_t kMaxCallersShown = 2;

std::string AlignedView(const AlignedCalls& table) {
  std::vector<Row> rows{{"call"}};
  for (const Ranks& ranks : table.columns) rows[0].push_back(NameRanks(ranks));
  std::vector<size_t> call_widths(table.columns.size());
  size_t number_width = 2;
  const auto is_same = [](const AlignedCalls::Row& row, size_t column) {
    return column > 0 && row.cells[column] == row.cells[0];
  };
  for (const AlignedCalls::Row& row : table.rows) {
    number_width = std::max(number_width, std::to_string(row.call).size());
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (!is_same(row, i))
        call_widths[i] = std::max(call_widths[i], Width(Printable(row.cells[i].call)));
    }
  }
  for (size_t index = 0; index < table.rows.size(); ++index) {
    const AlignedCalls::Row& row = table.rows[index];
    if (index > 0 && row.call != table.rows[index - 1].call + 1) rows.push_back({" ..."});
    Row& cells = rows.emplace_back(
        Row{fmt::format("{} {:>{}}", row.marked ? '>' : ' ', row.call, number_width)});
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const AlignedCalls::Cell& cell = row.cells[i];
      if (cell.call.empty() || is_same(row, i)) {
        cells.emplace_back(cell.call.empty() ? "-" : "same");
      } else {
        cells.push_back(Pad(Printable(cell.call), call_widths[i] + 2) + cell.where);
      }
    }
  }
  return Paragraph(table.group_label) + Columns(std::move(rows), "  ");
}

std::string WaitsView(const std::vector<WaitStep>& steps) {
  std::vector<Row> rows{{"who", "waits in", "at", "for"}};
  for (const WaitStep& step : steps) {
    rows.push_back({NameRanks(step.ranks),
                    step.group.empty() ? step.call : step.call + ", " + step.group_label,
                    step.where, step.waits_for.empty() ? "-" : NameRanks(step.waits_for)});
  }
  return Columns(std::move(rows), "  ");
}

std::string NameCode(const CodeLine& code) {
  const bool has_function = code.line != 0 && !code.function.empty();
  return has_function ? fmt::format("{} in {}", Where(code), code.function) : Where(code);
}

std::string WhereaboutsView(const Whereabouts& place) {
  std::string text = Paragraph(fmt::format(
      "{} ({}pid {}{}) {} {}{}", NameRanks(place.ranks), Agree(place.ranks, "", "first: "),
      place.pid, place.host.empty() ? "" : " on " + place.host, Agree(place.ranks, "is", "are"),
      place.state, place.last_calls.empty() ? "" : "; last calls:"));
  std::vector<Row> rows;
  for (const CodeLine& code : place.stack) rows.push_back({NameCode(code), code.source});
  for (const std::string& call : place.last_calls) rows.push_back({call});
  return text + Columns(std::move(rows), "    ");
}

std::string SourcesView(const Finding& finding) {
  std::vector<CodeLine> shown;
  for (const Whereabouts& place : finding.whereabouts) {
    shown.insert(shown.end(), place.stack.begin(), place.stack.end());
  }
  std::vector<Row> rows;
  size_t sources = 0;
  for (const CitedSite& site : finding.sites) {
    if (std::ranges::count(shown, site.code) > 0 || sources++ >= kMaxSourcesShown) continue;
    shown.push_back(site.code);
    rows.push_back({NameCode(site.code), site.code.source});
    if (&site != &finding.sites.front()) continue;
    for (const CodeLine& caller :
         std::span(site.callers).first(std::min(site.callers.size(), kMaxCallersShown))) {
      rows.push_back({"  from " + NameCode(caller), caller.source});
    }
  }
  return Columns(std::move(rows), "  ");
}

std::string LogLinesView(const std::vector<LogLine>& lines) {
  std::string text;
  for (const LogLine& line : lines) {
    const std::string place = fmt::format("{}:{}", line.file, line.line);
    text += "  " + Printable(line.text.empty() ? place : place + ": " + line.text) + "\n";
  }
  return text;
}

// The character that `text` starts with, if it changes the direction of a line or breaks it, or 0.
uint32_t LayoutMarkAt(std::string_view text) {
  if (text.starts_with("\xd8\x9c")) return 0x061c;
  const auto continues = [text](size_t i) { return i < text.size() && (text[i] & 0xc0) == 0x80; };
  if (!text.starts_with('\xe2') || !continues(1) || !continues(2)) return 0;
  const uint32_t code = 0x2000 | (text[1] & 0x3f) << 6 | (text[2] & 0x3f);
  const bool is_mark = code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                       (code >= 0x2066 && code <= 0x2069);
  return is_mark ? code : 0;
}

std::string NameUnseen(const Report& report) {
  std::string names;
  for (const UnseenCollectives& unseen : report.unseen)
    names += (names.empty()                      ? ""
              : &unseen == &report.unseen.back() ? " and "
                                                 : ", ") +
             unseen.title;
  return names;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are control characters too.
    const bool is_c1 = byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_c1) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if (byte < ' ' || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else if (const uint32_t mark = LayoutMarkAt(text.substr(i))) {
      result += fmt::format("\\u{:04x}", mark);
      i += mark < 0x800 ? 1 : 2;
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string Paragraph(std::string_view sentences) {
  const std::string printable = Printable(sentences);
  std::string text;
  for (std::string_view rest = printable; !rest.empty();) {
    size_t end = rest.size() <= kLineWidth - 2 ? rest.npos : rest.rfind(' ', kLineWidth - 2);
    if (end == rest.npos && rest.size() > kLineWidth - 2) end = rest.find(' ');
    text += fmt::format("  {}\n", rest.substr(0, end));
    rest = end == rest.npos ? "" : rest.substr(end + 1);
  }
  return text;
}

std::string Headline(const Finding& finding, std::string_view remark) {
  return fmt::format("lockstep: {}{}: {}{}{}", NameOf(finding.severity), remark,
                     Printable(finding.summary),
                     finding.count > 1 ? fmt::format(" ({} times)", finding.count) : "",
                     finding.attempt > 0 ? fmt::format(" (restart {})", finding.attempt) : "");
}

std::vector<std::string> DecisionLines(const Finding& finding) {
  if (!finding.decision) return {};
  const CodeLine& decision = *finding.decision;
  std::vector lines{fmt::format("The ranks diverge at {}{}{}", Where(decision),
                                decision.source.empty() ? "" : "  ", decision.source)};
  if (!finding.decision_values.empty())
    lines.push_back(fmt::format("At that line, {}.", fmt::join(finding.decision_values, "; ")));
  return lines;
}

std::string Body(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.decision) parts.emplace_back();
  for (const std::string& line : DecisionLines(finding))
    parts.back() += "  " + Printable(line) + "\n";
  if (finding.aligned) parts.push_back(AlignedView(*finding.aligned));
  if (!finding.waits.empty()) parts.push_back(WaitsView(finding.waits));
  for (const Whereabouts& place : finding.whereabouts) parts.push_back(WhereaboutsView(place));
  if (!finding.log_lines.empty()) parts.push_back(LogLinesView(finding.log_lines));
  std::string closing = SourcesView(finding);
  for (const std::string& detail : finding.details) closing += Paragraph(detail);
  if (finding.origin == FaultOrigin::kUnknown && finding.severity != Severity::kNote &&
      !finding.unread.empty())
    closing += Paragraph(fmt::format("lockstep could not check these on the hosts: {}.",
                                     fmt::join(finding.unread, ", ")));
  closing += Paragraph(finding.advice);
  if (!closing.empty()) parts.push_back(closing);
  return parts.empty() ? "" : fmt::format("\n{}\n", fmt::join(parts, "\n"));
}

std::string WhyNothingWasSeen(const Report& report) {
  if (!report.why_unknown.empty()) return report.why_unknown;
  if (!report.unseen.empty())
    return fmt::format("Nothing was checked: lockstep sees NCCL and PyTorch's Gloo, but not {}.",
                       NameUnseen(report));
  if (report.ranks > 0) return "The ranks formed a group and made no call on it.";
  if (report.processes > 0) {
    return "PyTorch or NCCL was loaded, but no process joined a group. The job may not be "
           "distributed, may have ended before init_process_group, or may use a backend other than "
           "NCCL and Gloo.";
  }
  return "No process loaded PyTorch or NCCL under lockstep. The ranks may start on another host or "
         "in a container, something may clear LD_PRELOAD, or NCCL may be linked statically.";
}

std::string Totals(const Report& report) {
  const std::string seen = Count(report.collectives, "call") + " by " + Count(report.ranks, "rank");
  std::vector<std::string> left_out;
  if (report.ranks_without_file > 0) left_out.push_back(Count(report.ranks_without_file, "rank"));
  uint64_t calls = 0;
  std::vector<std::string_view> reasons;
  for (const UncheckedCalls& unchecked : report.unchecked) {
    calls += unchecked.calls;
    reasons.push_back(unchecked.because);
  }
  if (calls > 0) left_out.push_back(Count(calls, "call"));
  if (!report.unseen.empty()) left_out.push_back("the collectives of " + NameUnseen(report));
  if (left_out.empty()) return seen;
  return fmt::format("{}, but {} went unchecked{}", seen, fmt::join(left_out, " and "),
                     calls > 0 ? fmt::format(" ({})", fmt::join(reasons, "; ")) : "");
}

std::string Outcome(const Report& report) {
  std::string text;
  for (const std::string& limitation : report.limitations) {
    text += fmt::format("lockstep: note: {}\n", Printable(limitation));
  }
  for (const SuspectHost& suspect : SuspectHostsOf(report))
    text += fmt::format("lockstep: suspect host: {}\n", Printable(suspect.evidence.front()));
  if (report.verdict == Verdict::kUnknown) {
    return text + "lockstep: no collective was seen\n" + Paragraph(WhyNothingWasSeen(report));
  }
  const auto errors = std::ranges::count(report.findings, Severity::kError, &Finding::severity);
  const auto warnings = std::ranges::count(report.findings, Severity::kWarning, &Finding::severity);
  // The end of a log is all that many people read.
  const std::string headline =
      errors + warnings == 0 ? ""
                             : fmt::format("{}: {}", errors + warnings > 1 ? "; the first" : "",
                                           Printable(report.findings.front().summary));
  return text + fmt::format("lockstep: {}{} in {}{}\n",
                            errors > 0     ? Count(errors, "error")
                            : warnings > 0 ? "no proven fault"
                                           : "no fault",
                            warnings == 0
                                ? ""
                                : (errors == 0 ? " but " : " and ") + Count(warnings, "warning"),
                            Totals(report), headline);
}

std::string Placement(const Finding& finding, const Report& report, const Overview& overview) {
  const bool names_job =
      !finding.job_label.empty() &&
      (overview.has_several_jobs || std::ranges::any_of(report.findings, [&](const Finding& other) {
         return other.job != finding.job;
       }));
  const std::string job = names_job ? "job " + finding.job_label : "";
  if (finding.hosts.empty() || !overview.attempts_on_several_hosts.contains(finding.attempt_serial))
    return names_job ? "in " + job : "";
  // The engine names the hosts of the first culprits only.
  constexpr size_t kHostsNamed = 8;
  const bool may_be_more =
      finding.hosts.size() >= kHostsNamed && finding.culprits.size() > finding.hosts.size();
  return fmt::format("{} {} on {}{}{}{}", NameRanks(finding.culprits),
                     Agree(finding.culprits, "is", "are"), fmt::join(finding.hosts, ", "),
                     may_be_more ? ", ..." : "", names_job ? ", in " : "", job);
}

std::string TextReport(const Report& report) { return TextReport(report, {}); }

std::string TextReport(const Report& report, const Overview& overview) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text +=
        Headline(finding) + "\n" + Paragraph(Placement(finding, report, overview)) + Body(finding);
  }
  if (report.verdict != Verdict::kFault)
    text += SlowdownsText(report, overview.has_several_jobs) + OverviewText(overview);
  if (!overview.scheduled_job.empty())
    text += fmt::format("lockstep: this report is on job {}\n", Printable(overview.scheduled_job));
  return text + Outcome(report);
}

}  // namespace lockstep
