#include "viewer/reports/step_map.h"

#include <algorithm>

#include "collector/wording/phrases.h"
#include "collector/wording/slowdowns.h"

namespace lockstep {

Json PageSlowdowns(const Report& report) {
  constexpr size_t kMaxSlowdowns = 10;
  Json slowdowns = Json::array();
  for (const Slowdown& slowdown : report.slowdowns) {
    if (slowdowns.size() == kMaxSlowdowns) break;
    const auto site_json = [](const CitedSite& site) {
      Json json = CodeJson(site.code);
      json["where"] = Where(site.code);
      return json;
    };
    slowdowns.push_back({{"summary", slowdown.summary},
                         {"cause", NameOf(slowdown.cause)},
                         {"advice", slowdown.advice},
                         {"sites", Each(slowdown.sites, site_json)}});
  }
  return slowdowns;
}

// Times are microseconds for each step of a column.
Json StepMapJson(const Attempt& attempt, const Report& report, const Redactor& redactor) {
  constexpr size_t kFewestColumns = 4;
  const auto costliest =
      std::ranges::find(report.slowdowns, attempt.serial, &Slowdown::attempt_serial);
  const auto world = costliest == report.slowdowns.end()
                         ? attempt.paces.begin()
                         : attempt.paces.find(WorldOf(costliest->ranks.front()));
  if (world == attempt.paces.end() || world->second.history.columns.size() < kFewestColumns)
    return nullptr;
  const StepHistory& history = world->second.history;
  const auto column_json = [&](const StepHistory::Column& column) {
    const auto late = [&](const StepHistory::Cell& cell) {
      return static_cast<Micros>(cell.late) / column.rounds;
    };
    const auto latest = [](const StepHistory::Cell& cell) { return cell.latest; };
    return Json{{"first", StepOf(column.first, redactor)}, {"last", StepOf(column.last, redactor)},
                {"length", column.length / column.rounds}, {"lost", column.lost / column.rounds},
                {"late", Each(column.cells, late)},        {"latest", Each(column.cells, latest)}};
  };
  return {{"ranks", history.ranks},
          {"ranksPerRow", history.ranks_per_row},
          {"stepsPerColumn", history.rounds_per_column},
          {"columns", Each(history.columns, column_json)}};
}

}  // namespace lockstep
