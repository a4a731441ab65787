#include "collector/sources/traces/runs.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "collector/sources/common/progress.h"

namespace lockstep {
namespace {

// Allows for hosts that start late and for their clocks.
constexpr uint64_t kSlackUs = uint64_t{60} * 1'000'000;
// Enough for a sender to have said which rank it is.
constexpr int kSendersBlocksRead = 64;
// A stream is compared with so many runs that began about when it did.
constexpr ptrdiff_t kNearestRuns = 64;

struct Outline {
  struct Member {
    std::string job;
    std::optional<uint32_t> rank;
  };

  TraceStream* stream = nullptr;
  uint64_t first_us = UINT64_MAX;
  uint64_t last_us = 0;
  std::map<uint64_t, Member> processes;
};

void Note(const pb::Batch& batch, Outline::Member& member) {
  for (const pb::Record& record : batch.records()) {
    if (record.has_identity()) {
      member.job = record.identity().job();
      if (record.identity().has_rank()) member.rank = record.identity().rank();
    }
    if (record.has_group() && !member.rank) member.rank = record.group().rank();
  }
}

Outline OutlineOf(TraceStream& stream, Progress& progress) {
  Outline outline{&stream};
  TraceStream copy = stream;
  pb::Batch batch;
  for (int64_t blocks = 0;
       (stream.is_collectors() || blocks < kSendersBlocksRead) && copy.Advance(); ++blocks) {
    progress.Advance(copy.advanced_bytes());
    if (const uint64_t time_us = std::min(copy.block().time_us(), kLatestTime); time_us != 0) {
      outline.first_us = std::min(outline.first_us, time_us);
      outline.last_us = std::max(outline.last_us, time_us);
    }
    for (const std::string& bytes : copy.block().batches()) {
      if (batch.ParseFromString(bytes)) Note(batch, outline.processes[batch.process_id()]);
    }
  }
  return outline;
}

class Sorter {
 public:
  // Collectors must come first, from the earliest.
  void Add(const Outline& outline) {
    Run* run = RunFor(outline);
    if (run == nullptr && !outline.stream->is_collectors())
      return unserved_.senders.push_back(outline.stream);
    if (run == nullptr) run = &runs_.emplace_back(Run{.first_us = outline.first_us});
    if (outline.stream->is_collectors()) {
      run->streams.collectors.push_back(outline.stream);
      run->last_us = std::max(run->last_us, outline.last_us);
    } else {
      run->streams.senders.push_back(outline.stream);
    }
    for (const auto& [id, member] : outline.processes) {
      by_process_.emplace(id, run);
      if (!outline.stream->is_collectors()) {
        run->streams.sender_of_process.emplace(id, outline.stream);
      } else if (member.rank) {
        run->ranks_by_job[member.job].insert(*member.rank);
      }
    }
  }

  std::vector<TraceRun> Take() {
    std::vector<TraceRun> runs;
    for (Run& run : runs_) runs.push_back(std::move(run.streams));
    if (!unserved_.senders.empty()) runs.push_back(std::move(unserved_));
    return runs;
  }

 private:
  struct Run {
    TraceRun streams;
    uint64_t first_us = 0;
    uint64_t last_us = 0;
    std::map<std::string, std::set<uint32_t>> ranks_by_job;
  };

  Run* RunFor(const Outline& outline) {
    for (const auto& [id, member] : outline.processes) {
      if (const auto known = by_process_.find(id); known != by_process_.end()) return known->second;
    }
    const auto end =
        std::ranges::upper_bound(runs_, outline.last_us + kSlackUs, {}, &Run::first_us);
    const auto distance = [&](const Run& run) {
      return outline.first_us - std::min(outline.first_us, run.last_us) + run.first_us -
             std::min(run.first_us, outline.last_us);
    };
    Run* nearest = nullptr;
    for (auto run = end - std::min(end - runs_.begin(), kNearestRuns); run != end; ++run) {
      if (distance(*run) <= (nearest != nullptr ? distance(*nearest) : kSlackUs) &&
          Completes(outline, *run)) {
        nearest = &*run;
      }
    }
    return nearest;
  }

  // Whether the stream may hold ranks that the run's job lacks. Two runs both have a rank 0.
  static bool Completes(const Outline& outline, const Run& run) {
    bool has_ranks = false;
    bool shares_job = false;
    for (const auto& [id, member] : outline.processes) {
      if (!member.rank) continue;
      has_ranks = true;
      const auto job = run.ranks_by_job.find(member.job);
      if (job == run.ranks_by_job.end()) continue;
      if (job->second.contains(*member.rank)) return false;
      shares_job = true;
    }
    return shares_job || (!has_ranks && !outline.stream->is_collectors());
  }

  std::deque<Run> runs_;
  std::map<uint64_t, Run*> by_process_;
  TraceRun unserved_;
};

}  // namespace

std::vector<TraceRun> SortIntoRuns(std::vector<TraceStream>& streams) {
  TraceRun all;
  uint64_t collected_bytes = 0;
  for (TraceStream& stream : streams) {
    (stream.is_collectors() ? all.collectors : all.senders).push_back(&stream);
    if (stream.is_collectors()) collected_bytes += stream.bytes();
  }
  if (all.collectors.empty() || streams.size() == 1) return {all};

  Progress progress("telling runs apart", collected_bytes);
  const google::protobuf::LogSilencer the_engine_counts_malformed_batches;
  std::vector<Outline> outlines;
  for (TraceStream* stream : all.collectors) outlines.push_back(OutlineOf(*stream, progress));
  std::ranges::stable_sort(outlines, {}, &Outline::first_us);
  Sorter sorter;
  for (const Outline& outline : outlines) sorter.Add(outline);
  for (TraceStream* stream : all.senders) sorter.Add(OutlineOf(*stream, progress));
  return sorter.Take();
}

}  // namespace lockstep
