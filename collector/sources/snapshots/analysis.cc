#include "collector/sources/snapshots/analysis.h"

#include <fmt/format.h>

#include <set>

#include "collector/sources/snapshots/watched_facts.h"
#include "collector/wording/phrases.h"
#include "proto/format.h"

namespace lockstep {

Report AnalyseSnapshots(const std::deque<pb::Snapshot>& taken, std::vector<std::string> remarks,
                        Engine& engine) {
  const std::vector<snapshots::WatchedJob> jobs = snapshots::SortIntoJobs(taken);
  if (jobs.empty()) {
    if (remarks.empty()) remarks.emplace_back("no rank ran on the hosts where they were taken");
    throw InputError(fmt::format("no snapshot can be used: {}", fmt::join(remarks, ". ")));
  }

  uint32_t unseen = 0;
  std::set<std::string> limitations;
  engine.BeginRun(true);
  for (const snapshots::WatchedJob& job : jobs) {
    engine.SetTime(job.taken_at_us);
    snapshots::StateFacts(job, engine.model_for_facts());
    if (!job.has_all_launched) unseen += job.world_size - job.ranks.size();
    if (!job.retaken.empty()) {
      limitations.insert(fmt::format("of several snapshots of {}, only the newest was read",
                                     NameRanks(job.retaken)));
    }
    for (const auto& [rank, seen] : job.ranks)
      limitations.insert(seen.snapshot->limitations().begin(), seen.snapshot->limitations().end());
  }
  engine.Conclude();
  Report report = engine.MakeReport();
  report.ranks_without_file = unseen;
  remarks.insert(remarks.end(), limitations.begin(), limitations.end());
  report.limitations.insert(report.limitations.begin(), remarks.begin(), remarks.end());
  return report;
}

}  // namespace lockstep
