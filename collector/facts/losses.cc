#include "collector/facts/losses.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t kMaxMarks = 64;
constexpr size_t kMaxPlaces = 24;

void MergeCell(StepHistory::Cell& cell, const StepHistory::Cell& more) {
  if (more.late > cell.late) cell.latest = more.latest;
  cell.late += more.late;
}

void HalveColumns(StepHistory& history) {
  std::vector<StepHistory::Column> halved;
  for (size_t i = 0; i < history.columns.size(); i += 2) {
    StepHistory::Column& both = halved.emplace_back(std::move(history.columns[i]));
    const StepHistory::Column& later = history.columns[i + 1];
    both.last = later.last;
    both.rounds += later.rounds;
    both.length += later.length;
    both.lost += later.lost;
    for (size_t row = 0; row < both.cells.size(); ++row)
      MergeCell(both.cells[row], later.cells[row]);
  }
  history.columns = std::move(halved);
  history.rounds_per_column *= 2;
}

}  // namespace

void AddLoss(Losses& losses, const Loss& loss, const RoundSpan& span) {
  if (losses.rounds++ == 0) {
    losses.from = span.from;
    losses.began_at = span.began_at;
  }
  losses.until = span.from + span.length;
  losses.last = span.mark;
  if (losses.marks.size() < kMaxMarks) losses.marks.push_back(span.mark);
  losses.lost += loss.lost;
  losses.late += loss.late;
  losses.hindrance.Add(loss.hindrance);
  if (span.mark.round < thresholds::kRoundsOfWarmUp) losses.early += loss.lost;
  if (loss.lost > losses.largest[1] && loss.call) losses.call = loss.call;
  losses.largest = {std::max(losses.largest[0], loss.lost),
                    std::max(losses.largest[1], std::min(losses.largest[0], loss.lost))};
}

bool AddToStretch(Losses& losses, const Loss& loss, const RoundSpan& span, Micros part) {
  const bool is_dwarfed = !losses.is_significant && loss.lost > 3 * losses.lost;
  if (is_dwarfed || losses.HasFaded(span.from)) losses = {};
  AddLoss(losses, loss, span);
  losses.is_significant |=
      losses.rounds >= thresholds::kLateRounds &&
      losses.Recurring() >= std::max(thresholds::kLeastLost, (losses.until - losses.from) / part);
  return losses.is_significant;
}

// When there is no room, the smallest pays for the newcomer, so the largest ones stay.
void AddPlace(Losses& losses, const Sample& sample) {
  std::vector<Losses::Place>& places = losses.places;
  if (const auto known = std::ranges::find(places, sample.site, &Losses::Place::site);
      known != places.end()) {
    known->time += sample.time;
  } else if (places.size() < kMaxPlaces) {
    places.push_back({sample.site, sample.time});
  } else {
    Losses::Place& least = *std::ranges::min_element(places, {}, &Losses::Place::time);
    least.time -= sample.time;
    if (least.time <= 0) least = {sample.site, sample.time};
  }
}

void AddToHistory(WorldPace& world, const WorldPace::Round& round, const RoundSpan& span,
                  Micros lost) {
  StepHistory& history = world.history;
  const auto rank_of = [](const auto& entry) { return LocalRank(entry.process->rank.value_or(0)); };
  if (history.columns.empty()) {
    history.ranks = world.size;
    for (const auto& entry : round.entries)
      history.ranks = std::max(history.ranks, rank_of(entry) + 1);
    history.ranks_per_row = (history.ranks - 1) / StepHistory::kMaxRows + 1;
  }
  const Rank rows = (history.ranks - 1) / history.ranks_per_row + 1;
  if (history.columns.empty() || history.columns.back().rounds == history.rounds_per_column) {
    if (history.columns.size() == StepHistory::kMaxColumns) HalveColumns(history);
    history.columns.push_back({.first = span.mark, .cells = std::vector<StepHistory::Cell>(rows)});
  }
  StepHistory::Column& column = history.columns.back();
  column.last = span.mark;
  ++column.rounds;
  column.length += span.length;
  column.lost += lost;

  std::array<StepHistory::Cell, StepHistory::kMaxRows> latest{};
  for (const auto& entry : round.entries) {
    if (entry.late == 0) continue;
    StepHistory::Cell& cell = latest[std::min(rank_of(entry) / history.ranks_per_row, rows - 1)];
    if (const auto late = static_cast<float>(entry.late); late > cell.late)
      cell = {late, rank_of(entry)};
  }
  for (Rank row = 0; row < rows; ++row) MergeCell(column.cells[row], latest[row]);
}

}  // namespace lockstep
