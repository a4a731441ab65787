#include "collector/views/wait_diagram.h"

#include <algorithm>
#include <iterator>

#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

bool Overlap(const Ranks& a, const Ranks& b) {
  return std::ranges::any_of(a, [&](Rank rank) { return std::ranges::binary_search(b, rank); });
}

// For ranks that no step of the finding describes.
WaitBox BoxFor(const Finding& finding, const Ranks& ranks) {
  WaitBox box{ranks};
  const bool has_ended = finding.kind == Kind::kExited && Overlap(ranks, finding.culprits);
  if (has_ended) box.doing = "ended";
  for (const Whereabouts& place : finding.whereabouts) {
    if (Without(ranks, place.ranks).empty()) box.doing = place.state;
  }
  for (const CitedSite& site : finding.sites) {
    if (box.where.empty() && Overlap(ranks, site.ranks)) box.where = Where(site.code);
  }
  if (!finding.aligned || finding.aligned->rows.empty()) return box;
  for (size_t column = 0; column < finding.aligned->columns.size(); ++column) {
    const AlignedCalls::Cell& cell = finding.aligned->rows.back().cells[column];
    if (!Without(ranks, finding.aligned->columns[column]).empty()) continue;
    box.doing = cell.call.empty() ? "without this call" : "at " + cell.call;
    box.where = cell.where;
  }
  return box;
}

}  // namespace

std::vector<WaitBox> DiagramOf(const Finding& finding) {
  std::vector<WaitBox> boxes;
  std::vector<Ranks> needs;
  for (const WaitStep& step : finding.waits) {
    boxes.push_back({step.ranks, "in " + step.call + (step.group.empty() ? "" : ", " + step.group),
                     step.where});
    needs.push_back(step.waits_for);
  }
  if (const Ranks waiting = Without(finding.waiting, finding.culprits);
      boxes.empty() && !waiting.empty() && !finding.culprits.empty()) {
    boxes.push_back(BoxFor(finding, waiting));
    needs.push_back(finding.culprits);
  }

  Ranks unboxed;
  for (const Ranks& needed : needs) unboxed.insert(unboxed.end(), needed.begin(), needed.end());
  unboxed = Sorted(std::move(unboxed));
  for (const WaitBox& box : boxes) unboxed = Without(unboxed, box.ranks);
  const Ranks bystanders = Without(unboxed, finding.culprits);
  if (!bystanders.empty()) boxes.push_back({bystanders});
  if (bystanders.size() < unboxed.size())
    boxes.push_back(BoxFor(finding, Without(unboxed, bystanders)));

  for (size_t to = 0; to < boxes.size(); ++to) {
    boxes[to].has_culprit = Overlap(finding.culprits, boxes[to].ranks);
    for (size_t from = 0; from < needs.size(); ++from) {
      if (from != to && Overlap(needs[from], boxes[to].ranks)) boxes[from].waits_for.push_back(to);
    }
  }
  return boxes;
}

}  // namespace lockstep
