#include "viewer/console/screen/pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <map>

#include "collector/wording/phrases.h"
#include "viewer/console/screen/overview.h"

namespace lockstep::console {
namespace {

using Row = wire::FindingDetail::Row;

enum class Layout { kWide, kPlacesBelow };

Line CallNumber(const Row& row) {
  return {fmt::format("{} {}", row.marked() ? '>' : ' ', row.call()),
          row.marked() ? Style::kError : Style::kFaint};
}

bool IsSame(const Row& row, int column) {
  return column > 0 && row.cells(column).call() == row.cells(0).call() &&
         row.cells(column).where() == row.cells(0).where();
}

Lines AlignSideBySide(const wire::FindingDetail& detail, Layout layout) {
  std::vector<Lines> rows{{Line("call", Style::kFaint)}};
  for (const std::string& ranks : detail.columns()) rows[0].emplace_back(ranks, Style::kStrong);
  std::map<int, int> call_widths;
  for (const Row& row : detail.rows()) {
    for (int i = 0; i < row.cells_size(); ++i) {
      if (!IsSame(row, i))
        call_widths[i] = std::max(call_widths[i], Line(row.cells(i).call()).width());
    }
  }
  for (int index = 0; index < detail.rows_size(); ++index) {
    const Row& row = detail.rows(index);
    if (index > 0 && row.call() != detail.rows(index - 1).call() + 1)
      rows.push_back({Line("  ..")});
    Lines calls{CallNumber(row)};
    Lines places{Line()};
    for (int i = 0; i < row.cells_size(); ++i) {
      const wire::FindingDetail::Cell& cell = row.cells(i);
      const bool is_told = !cell.call().empty() && !IsSame(row, i);
      calls.push_back(is_told ? Line(cell.call(), row.marked() ? Style::kStrong : Style::kPlain)
                              : Line(cell.call().empty() ? "-" : "same", Style::kFaint));
      places.emplace_back(is_told ? "  " + cell.where() : "", Style::kFaint);
      if (layout == Layout::kWide) calls.back().PadTo(call_widths[i]).Add(places.back());
    }
    rows.push_back(calls);
    if (layout == Layout::kPlacesBelow) rows.push_back(places);
  }
  return Table(rows, INT_MAX);
}

Lines AlignOneBelowAnother(const wire::FindingDetail& detail, int width) {
  Lines lines;
  for (const Row& row : detail.rows()) {
    const int count = std::min(row.cells_size(), detail.columns_size());
    bool all_same = true;
    for (int i = 1; i < count; ++i) all_same &= IsSame(row, i);
    const Line number = CallNumber(row).Add("  ");
    for (int i = 0; i < (all_same ? std::min(count, 1) : count); ++i) {
      const wire::FindingDetail::Cell& cell = row.cells(i);
      Line line = i == 0 ? number : Line().PadTo(number.width());
      line.Add((all_same ? "all" : detail.columns(i)) + ": ", Style::kStrong);
      line.Add(cell.call().empty() ? "-" : cell.call()).Add("  " + cell.where(), Style::kFaint);
      Append(lines, line.Wrap(width, number.width() + 2));
    }
  }
  return lines;
}

// A key or a line number is never cut off to make the columns fit.
Lines DrawAligned(const wire::FindingDetail& detail, int width) {
  for (const Layout layout : {Layout::kWide, Layout::kPlacesBelow}) {
    if (Lines lines = AlignSideBySide(detail, layout); WidthOf(lines) <= width) return lines;
  }
  return AlignOneBelowAnother(detail, width);
}

Line DrawCode(const wire::Code& code, Style style = Style::kPlain) {
  return Line(code.where(), style).Add("  " + code.source(), Style::kFaint);
}

Lines DrawCalls(const wire::RankDetail& detail, int width) {
  if (detail.calls().empty()) return {{"No call is on record.", Style::kFaint}};
  std::vector<Lines> rows{{Line(), Line("Calls, newest first (* unfinished)", Style::kStrong)}};
  for (const wire::RankDetail::Call& call : detail.calls()) {
    const Style style = call.is_unfinished() ? Style::kWaiting : Style::kPlain;
    rows.push_back(
        {Line(fmt::format("{} {}", call.is_unfinished() ? '*' : ' ', call.number()), style),
         Line(call.call(), style), Line(call.where()), Line(call.group(), Style::kFaint)});
  }
  return Table(rows, width);
}

}  // namespace

Lines DrawFindingDetail(const wire::FindingDetail& detail, int width) {
  wire::Finding head = detail.finding();
  head.clear_code();
  head.clear_summary();
  Lines lines = DrawFinding(head, {}, width);
  // The first screen may have cut the summary short.
  const int indent = lines[0].width();
  const Lines summary =
      lines[0].Add(detail.finding().summary(), Style::kStrong).Wrap(width, indent);
  lines.insert(lines.erase(lines.begin()), summary.begin(), summary.end());
  for (const std::string& line : detail.decision()) Append(lines, Line(line).Wrap(width, 8));
  if (!detail.rows().empty()) {
    Append(lines, {Line(), Line(detail.group())});
    Append(lines, DrawAligned(detail, width));
  }
  for (std::string_view line : detail.lines()) {
    if (line.starts_with("  ")) line.remove_prefix(2);
    Append(lines, Line(line).Wrap(width, 8));
  }
  for (const std::string& paragraph : detail.paragraphs())
    Append(lines, Line(paragraph).Wrap(width));
  return lines;
}

Lines DrawRankDetail(const wire::RankDetail& detail, int width) {
  Line title(fmt::format("Rank {} ", NumberOf(detail.rank())), Style::kStrong);
  if (!detail.process().empty()) title.Add("(" + detail.process() + ") ");
  Lines lines = title.Add(detail.state()).Wrap(width, 2);
  // The newest calls stay on the first screen, however long the stacks are.
  constexpr size_t kCallsAboveStacks = 4;
  const Lines calls = DrawCalls(detail, width);
  const auto earlier = detail.threads().empty()
                           ? calls.end()
                           : calls.begin() + std::min(calls.size(), 1 + kCallsAboveStacks);
  lines.emplace_back();
  lines.insert(lines.end(), calls.begin(), earlier);
  for (const wire::Thread& thread : detail.threads()) {
    Append(lines, {Line(), Line(thread.title(), Style::kStrong)});
    for (const wire::Code& frame : thread.frames())
      lines.push_back(Line("  ").Add(DrawCode(frame)));
  }
  if (earlier != calls.end()) Append(lines, {Line(), Line("Earlier calls", Style::kStrong)});
  lines.insert(lines.end(), earlier, calls.end());
  return lines;
}

Lines DrawStackTree(const wire::StackTree& tree, int width) {
  constexpr uint32_t kDeepest = 12;
  Lines lines{Line("Stacks", Style::kStrong)
                  .Add(fmt::format("  {} sampled; any others are shown at their last call",
                                   Count(tree.sampled(), "rank")),
                       Style::kFaint)};
  for (const wire::StackTree::Node& node : tree.nodes()) {
    const int indent = 2 + 2 * static_cast<int>(std::min(node.depth(), kDeepest));
    const Style style = node.is_odd() ? Style::kError : Style::kStrong;
    if (!node.ranks().empty()) {
      Line ranks = Line(node.is_odd() ? ">" : "", style).PadTo(indent).Add(node.ranks(), style);
      Append(lines, ranks.Wrap(width, indent));
    }
    Line code = Line().PadTo(indent).Add("| ", node.is_odd() ? style : Style::kFaint);
    lines.push_back(code.Add(DrawCode(node.code())));
  }
  if (tree.is_cut()) lines.emplace_back("Some branches are left out.", Style::kFaint);
  return lines;
}

Lines DrawHelp(const wire::Answer& answer, int width) {
  Lines lines;
  for (const std::string& limitation : answer.overview().limitations())
    Append(lines, Line("Not seen: ", Style::kWarning).Add(limitation).Wrap(width, 2));
  std::vector<Lines> rows;
  for (const auto& [keys, meaning] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Tab", "Moves between the findings and the map"},
           {"Arrows", "Select or scroll, as do PgUp, PgDn, Home and End"},
           {"Enter", "Opens the selected finding, rank or job"},
           {"0-9", "Type a rank's number, then Enter"},
           {"n", "Selects the next rank that is in trouble"},
           {"s", "Takes the rank's stack now; in the tree, all stacks"},
           {"t", "The tree of all ranks' stacks, with the odd ones first"},
           {"g", "All groups, and who is waited for"},
           {"j", "All jobs and their restarts"},
           {"Esc", "Back to the first screen"},
           {"q", "Quits. The job is never affected"},
           {"", ""},
           {".", "Running"},
           {"w", "In a call for a second or more"},
           {"!", "Others wait for it, and it waits for nobody"},
           {"X", "Blamed by an error or a warning"},
           {"?", "Unreachable: nothing is heard from it"},
           {"T _", "Stopped by a signal or a debugger; never seen"},
           {"- d", "Exited with 0; died in another way"}}) {
    rows.push_back({Line(keys, Style::kStrong), Line(meaning)});
  }
  Append(lines, Table(rows, width));
  return lines;
}

std::string Snapshot(const wire::Answer& answer, const std::string& source) {
  constexpr int kWidth = 100;
  constexpr int kMapHeight = 24;
  constexpr int kTableRows = 10;
  Lines lines{DrawHeader(answer, kWidth), Line(source)};
  const auto add = [&](const Lines& part) {
    if (!part.empty() && !lines.back().Plain().empty()) lines.emplace_back();
    Append(lines, part);
  };
  if (!answer.has_job()) add({Line("No rank has reported.")});
  for (const wire::Finding& finding : answer.findings().findings()) {
    const auto detail = std::ranges::find(answer.finding_details(), finding.id(),
                                          [](const auto& held) { return held.finding().id(); });
    add(detail == answer.finding_details().end() ? DrawFinding(finding, {}, kWidth)
                                                 : DrawFindingDetail(*detail, kWidth));
  }
  if (answer.findings().left_out() > 0)
    add({Line("And " + Count(answer.findings().left_out(), "more finding") + ".")});
  if (answer.has_job()) {
    add(DrawUnreachable(answer.job(), kWidth));
    add({Line("Ranks").Add(CountRanks(answer.job()))});
    Append(lines, RankMap(answer.job(), kWidth, kMapHeight).Draw({}));
    add(DrawGroups(answer.job(), kTableRows, kWidth));
    add(DrawLaggards(answer.job(), kTableRows, kWidth));
  }
  if (answer.overview().jobs_size() > 1) add(DrawJobs(answer, 2 * kWidth));
  for (const std::string& limitation : answer.overview().limitations())
    add(Line("Not seen: " + limitation).Wrap(kWidth, 2));
  std::string text;
  for (const Line& line : lines) text += line.Plain() + "\n";
  return text;
}

}  // namespace lockstep::console
