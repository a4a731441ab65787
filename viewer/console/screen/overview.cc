#include "viewer/console/screen/overview.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/wording/phrases.h"

namespace lockstep::console {
namespace {

constexpr int kSeverityWidth = 9;

std::string NameTime(uint64_t micros) {
  return NameDuration(static_cast<Micros>(std::min<uint64_t>(micros, INT64_MAX)));
}

Line NameSeverity(const wire::Finding& finding) {
  if (finding.is_over()) return {"over", Style::kFaint};
  if (finding.severity() == wire::ERROR) return {"error", Style::kError};
  return finding.severity() == wire::WARNING ? Line("warning", Style::kWarning) : Line("note");
}

Line VerdictOn(const wire::JobView& view) {
  const wire::Job& job = view.job();
  const auto count = [&](int state) { return state < view.counts_size() ? view.counts(state) : 0; };
  if (job.cause().severity() == wire::ERROR) return {" FAULT ", Style::kError};
  if (job.cause().severity() == wire::WARNING) return {" SUSPECT ", Style::kWarning};
  if (count(wire::UNREACHABLE) > 0) return {" UNREACHABLE ", Style::kWarning};
  if (count(wire::WAITING) > 0) return {" WAITING ", Style::kWaiting};
  if (view.slowdowns_size() > 0) return {" SLOW ", Style::kWaiting};
  const bool has_calls =
      std::ranges::any_of(view.groups(), [](const auto& group) { return group.calls() > 0; });
  return has_calls ? Line(" OK ", Style::kGood) : Line(" NO CALLS ");
}

Line NameJob(const wire::Job& job, int width) {
  return Line(job.name().empty() ? fmt::format("#{}", job.id() + 1) : job.name()).Clip(width);
}

std::string NameRestart(const wire::Job& job) {
  return job.restart() == 0 ? "" : fmt::format(", restart {}", job.restart());
}

Lines DrawFindings(const wire::FindingList& list, int selected, int width, int height) {
  const int count = list.findings_size();
  if (count == 0) return {{"No finding.", Style::kFaint}};
  selected = std::clamp(selected, 0, count - 1);
  const Lines chosen = DrawFinding(list.findings(selected), Line("> ", Style::kStrong), width);
  const int others = std::max(height - static_cast<int>(chosen.size()), 0);
  const bool all_fit = others >= count - 1 && list.left_out() == 0;
  const int shown = all_fit ? count : std::clamp(others, 1, count);
  const int first = std::clamp(selected - shown / 2, 0, count - shown);
  Lines lines;
  for (int i = first; i < first + shown; ++i) {
    const wire::Finding& finding = list.findings(i);
    Line brief = Line("  ").Add(NameSeverity(finding)).PadTo(2 + kSeverityWidth);
    Append(lines, i == selected ? chosen : Lines{brief.Add(finding.summary()).Clip(width)});
  }
  if (!all_fit) {
    lines.emplace_back(fmt::format("  finding {} of {}", selected + 1, count + list.left_out()),
                       Style::kFaint);
  }
  return lines;
}

Lines DrawSlowdowns(const wire::JobView& job, int width, int height) {
  constexpr int kIndent = 2 + kSeverityWidth;
  Lines lines;
  for (const wire::JobView::Slowdown& slowdown : job.slowdowns()) {
    const Line summary = Line("  slow", Style::kWaiting).PadTo(kIndent).Add(slowdown.summary());
    Append(lines, FirstOf(summary.Wrap(width, kIndent), 3, width));
    if (slowdown.where().empty()) continue;
    Line code = Line("  where", Style::kFaint).PadTo(kIndent).Add(slowdown.where() + "  ");
    lines.push_back(code.Add(slowdown.source(), Style::kFaint).Clip(width));
  }
  lines.resize(std::min<size_t>(lines.size(), std::max(height, 0)));
  return lines;
}

// A fault must not hide behind the job that happens to be shown.
Lines DrawFaultsElsewhere(const wire::Answer& answer, int width) {
  for (const wire::Job& job : answer.overview().jobs()) {
    if (job.id() == answer.job().job().id() || job.cause().severity() != wire::ERROR) continue;
    Line line = Line("Also, job ", Style::kError).Add(NameJob(job, width / 3));
    line.Add(NameRestart(job));
    line.Add(job.has_ended() ? " (ended): " : ": ").Add(job.cause().summary());
    if (!job.cause().culprits().empty()) line.Add("; " + job.cause().culprits());
    return FirstOf(line.Wrap(width, 2), 2, width);
  }
  return {};
}

std::string NameRate(const wire::JobView::Group& group) {
  if (!group.has_calls_per_second()) return "";
  const double rate = group.calls_per_second();
  return fmt::format("{:.{}f}", rate, rate == 0 || rate >= 10 ? 0 : 1);
}

Lines Headings(std::initializer_list<std::string> names) {
  Lines row;
  for (const std::string& name : names)
    row.emplace_back(name, row.empty() ? Style::kStrong : Style::kFaint);
  return row;
}

Lines DrawTables(const wire::JobView& job, int width, int height) {
  constexpr int kGap = 3;
  if (height < 2) return {};
  Lines groups = DrawGroups(job, height - 1, width);
  const Lines laggards = DrawLaggards(job, height - 1, width);
  const int left = WidthOf(groups) + kGap;
  if (left + WidthOf(laggards) <= width) {
    groups.resize(std::max(groups.size(), laggards.size()));
    for (size_t i = 0; i < laggards.size(); ++i) groups[i].PadTo(left).Add(laggards[i]);
    return groups;
  }
  if (laggards.empty() || height < 4) return groups;
  const int for_groups = std::min<int>(groups.size(), (height + 1) / 2);
  Lines lines = DrawLaggards(job, height - for_groups - 1, width);
  groups = DrawGroups(job, height - static_cast<int>(lines.size()) - 1, width);
  if (std::ssize(lines) + std::ssize(groups) < height) lines.emplace_back();
  Append(lines, groups);
  return lines;
}

}  // namespace

Line DrawHeader(const wire::Answer& answer, int width) {
  Line line("lockstep ", Style::kStrong);
  if (!answer.has_job()) return line;
  const wire::JobView& view = answer.job();
  const size_t hosts =
      view.hosts_left_out() +
      std::ranges::count_if(view.hosts(), [](const auto& host) { return !host.name().empty(); });
  uint64_t ranks = 0;
  for (const uint32_t count : view.counts()) ranks += count;
  line.Add(VerdictOn(view).Select());
  line.Add(fmt::format(" {} on {}{}, job ", Count(ranks, "rank"), Count(hosts, "host"),
                       view.job().has_ended() ? ", ended" : ""));
  const Line restart(NameRestart(view.job()));
  return line.Add(NameJob(view.job(), width - line.width() - restart.width())).Add(restart);
}

Lines DrawFinding(const wire::Finding& finding, const Line& margin, int width) {
  constexpr int kSummaryLines = 4;
  const int indent = margin.width() + kSeverityWidth;
  Line summary = Line(margin).Add(NameSeverity(finding)).PadTo(indent);
  summary.Add(finding.summary(), Style::kStrong);
  Lines lines = FirstOf(summary.Wrap(width, indent), kSummaryLines, width);
  const auto labelled = [&](const char* label) {
    return Line().PadTo(margin.width()).Add(label, Style::kFaint).PadTo(indent);
  };
  if (!finding.culprits().empty())
    Append(lines, FirstOf(labelled("who").Add(finding.culprits()).Wrap(width, indent), 2, width));
  if (finding.has_code()) {
    Line code = labelled("where").Add(finding.code().where() + "  ");
    lines.push_back(code.Add(finding.code().source(), Style::kFaint).Clip(width));
  }
  return lines;
}

Lines DrawUnreachable(const wire::JobView& job, int width) {
  constexpr size_t kMaxNamed = 16;
  size_t count = 0;
  uint64_t shortest = UINT64_MAX;
  std::string names;
  for (const wire::JobView::Host& host : job.hosts()) {
    if (host.silent_us() == 0) continue;
    shortest = std::min(shortest, host.silent_us());
    if (count++ < kMaxNamed) names += (names.empty() ? "" : ", ") + host.name();
  }
  if (count == 0) return {};
  return {Line(fmt::format("{} unreachable for {}: ", Count(count, "host"), NameTime(shortest)),
               Style::kWarning)
              .Add(names + (count > kMaxNamed ? ", .." : ""))
              .Clip(width)};
}

Lines DrawGroups(const wire::JobView& job, int count, int width) {
  const int total = job.groups_size() + static_cast<int>(job.groups_left_out());
  count = std::min(count, job.groups_size());
  if (count <= 0) return {};
  std::vector<Lines> rows{
      Headings({count < total ? fmt::format("Groups ({})", total) : "Groups", "members", "call",
                job.rates_are_means() ? "mean/s" : "calls/s"})};
  for (int i = 0; i < count; ++i) {
    const wire::JobView::Group& group = job.groups(i);
    rows.push_back({Line(group.name()), Line(group.members()), Line(std::to_string(group.calls())),
                    Line(NameRate(group))});
    if (group.waiting() == 0) continue;
    rows.back().emplace_back(
        fmt::format("{} waiting {}{}{}", group.waiting(), NameTime(group.wait_us()),
                    group.awaited().empty() ? "" : " for ", group.awaited()),
        Style::kWaiting);
  }
  return Table(rows, width);
}

Lines DrawLaggards(const wire::JobView& job, int count, int width) {
  count = std::min(count, job.laggards_size());
  if (count <= 0) return {};
  std::vector<Lines> rows{Headings({"Waited for", "host", "in all"})};
  if (job.laggards(0).now_us() > 0) rows[0].emplace_back("now", Style::kFaint);
  for (int i = 0; i < count; ++i) {
    const wire::JobView::Laggard& laggard = job.laggards(i);
    rows.push_back({Line(fmt::format("rank {}", NumberOf(laggard.rank()))), Line(laggard.host()),
                    Line(NameTime(laggard.total_us()))});
    if (laggard.now_us() > 0) rows.back().emplace_back(NameTime(laggard.now_us()), Style::kWarning);
  }
  return Table(rows, width);
}

Lines DrawJobs(const wire::Answer& answer, int width) {
  const wire::Overview& overview = answer.overview();
  std::vector<Lines> rows{Headings({"Jobs", "restart", "ranks", "state", "finding"})};
  for (const wire::Job& job : overview.jobs()) {
    const std::string state = job.has_ended()       ? "ended"
                              : job.silent_us() > 0 ? "silent " + NameTime(job.silent_us())
                                                    : "live";
    rows.push_back({NameJob(job, width / 4), Line(std::to_string(job.restart())),
                    Line(std::to_string(job.ranks())), Line(state)});
    if (job.has_cause())
      rows.back().push_back(NameSeverity(job.cause()).Add(": " + job.cause().summary()));
  }
  Lines lines = Table(rows, width);
  if (overview.jobs_left_out() > 0)
    lines.emplace_back(fmt::format("and {} more", overview.jobs_left_out()), Style::kFaint);
  return lines;
}

Overview::Overview(const wire::Answer& answer, int selected_finding, int width, int height)
    : job_(answer.job()), width_(width), height_(height) {
  top_ = DrawFindings(answer.findings(), selected_finding, width, height / 3);
  Append(top_, DrawSlowdowns(job_, width, height / 3 - static_cast<int>(top_.size())));
  Append(top_, DrawUnreachable(job_, width));
  Append(top_, DrawFaultsElsewhere(answer, width));
  if (const auto& limitations = answer.overview().limitations(); !limitations.empty())
    top_.push_back(
        Line("Not seen (press ? for more): " + limitations[0], Style::kFaint).Clip(width));
  top_.emplace_back();
  const int room = height - static_cast<int>(top_.size()) - 1;
  const int wanted = std::min(2 + job_.groups_size() + job_.laggards_size(), std::max(5, room / 3));
  map_.emplace(job_, width, std::max(room - 1 - wanted, std::min(room, 3)));
}

Lines Overview::Draw(std::optional<uint32_t> selected_rank) const {
  Lines lines = top_;
  lines.push_back(Line("Ranks", Style::kStrong).Add(CountRanks(job_)));
  Append(lines, map_->Draw(selected_rank));
  lines.emplace_back();
  Append(lines, DrawTables(job_, width_, height_ - static_cast<int>(lines.size())));
  return lines;
}

}  // namespace lockstep::console
