#include "viewer/reports/overview_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

template <typename Item, typename MakeRow>
OverviewTable Tabulate(OverviewTable table, const std::vector<Item>& items, size_t max_rows,
                       const std::string& noun, MakeRow make_row) {
  for (size_t i = 0; i < std::min(items.size(), max_rows); ++i)
    table.rows.push_back(make_row(items[i]));
  if (items.size() > max_rows) table.rest = "and " + Count(items.size() - max_rows, "more " + noun);
  return table;
}

// Tells apart the groups and ranks of different jobs and restarts.
std::string NameRun(const Overview& overview, const std::string& job, uint32_t attempt) {
  return (overview.has_several_jobs && !job.empty() ? " of job " + job : "") +
         (attempt > 0 ? fmt::format(" (restart {})", attempt) : "");
}

std::string Draw(OverviewTable table) {
  if (table.rows.empty()) return "";
  table.rows.insert(table.rows.begin(), table.heads);
  return Columns(std::move(table.rows), "  ", table.number_columns) +
         (table.rest.empty() ? "" : "  " + table.rest + "\n") + "\n";
}

}  // namespace

std::string NameBytes(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1000;
  const char* prefix = "kMGTPE";
  for (; amount >= 999.95; amount /= 1000) ++prefix;
  return fmt::format("{:.1f} {}B", amount, *prefix);
}

std::string NameTime(Micros time) {
  const auto amount = static_cast<double>(time);
  if (time < kMillisecond) return fmt::format("{} us", time);
  if (time < kSecond) return fmt::format("{:.1f} ms", amount / kMillisecond);
  return time < 120 * kSecond ? fmt::format("{:.1f} s", amount / kSecond) : NameDuration(time);
}

OverviewTable GroupTable(const Overview& overview, size_t max_rows) {
  return Tabulate(
      {{"group", "backend", "members", "calls", "bytes"}, {}, 0b11000}, overview.groups, max_rows,
      "group", [&](const Overview::GroupUse& group) {
        std::string members = NameRanks(group.ranks);
        constexpr size_t kLongestList = 32;
        if (members.size() > kLongestList) {
          members = fmt::format("{} ranks, {} to {}", group.ranks.size(),
                                NumberOf(group.ranks.front()), NumberOf(group.ranks.back()));
        }
        return Row{group.label + NameRun(overview, group.job_label, group.attempt), group.backend,
                   members, std::to_string(group.traffic.calls), NameBytes(group.traffic.bytes)};
      });
}

OverviewTable SiteTable(const Overview& overview, size_t max_rows) {
  return Tabulate({{"site", "operation", "calls", "bytes", "source"}, {}, 0b01100}, overview.sites,
                  max_rows, "site", [](const Overview::SiteUse& site) {
                    return Row{Where(site.code), site.operation, std::to_string(site.traffic.calls),
                               NameBytes(site.traffic.bytes), site.code.source};
                  });
}

OverviewTable WaitingTable(const Overview& overview, size_t max_rows) {
  return Tabulate({{"came last", "host", "kept the others waiting"}, {}, 0b100},
                  overview.waited_for, max_rows, "rank", [&](const Overview::Latecomer& late) {
                    return Row{
                        NameRanks({late.rank}) + NameRun(overview, late.job_label, late.attempt),
                        late.host, NameTime(late.kept_waiting)};
                  });
}

std::string OverviewText(const Overview& overview) {
  constexpr size_t kRows = 10;
  constexpr size_t kRanks = 5;
  OverviewTable sites = SiteTable(overview, kRows);
  if (std::ranges::all_of(sites.rows, [](const Row& row) { return row.back().empty(); }))
    sites.heads.pop_back();
  return Draw(GroupTable(overview, kRows)) + Draw(std::move(sites)) +
         Draw(WaitingTable(overview, kRanks));
}

}  // namespace lockstep
