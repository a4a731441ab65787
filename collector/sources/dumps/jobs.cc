#include "collector/sources/dumps/jobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "collector/wording/phrases.h"

namespace lockstep::dumps {
namespace {

// Far more than clocks differ by, so that calls further apart than this are of different runs.
constexpr Micros kLongestPause = 600 * kSecond;

// Two ranks may make one call in the same microsecond, but not all of them.
bool IsSameProcess(const Dump& a, const Dump& b) {
  bool overlap = false;
  for (const Entry& entry : a.entries) {
    const auto same = std::ranges::lower_bound(b.entries, entry.record, {}, &Entry::record);
    if (same == b.entries.end() || same->record != entry.record) continue;
    if (same->created_us != entry.created_us) return false;
    overlap = true;
  }
  return overlap;
}

auto Worth(const Dump& dump) {
  return std::tuple(!dump.cut_off, dump.last_us, dump.has_frames, dump.entries.size());
}

// The ranks that can have written a dump: it lists only its own groups, and names its own end of a
// message. Empty if it could be any.
std::optional<Ranks> PossibleRanks(const Dump& dump, const Catalogue& catalogue) {
  for (const Entry& entry : dump.entries) {
    const std::optional<Rank> own = catalogue.operations[entry.operation].own;
    if (!own) continue;
    const auto members = dump.members.find(dump.groups[entry.group].name);
    if (members != dump.members.end() && *own < members->second->size()) {
      return Ranks{(*members->second)[*own]};
    }
  }
  std::optional<Ranks> possible;
  for (const auto& [name, members] : dump.members) {
    Ranks sorted = std::ranges::is_sorted(*members) ? *members : Sorted(*members);
    if (possible) {
      std::erase_if(sorted,
                    [&](Rank rank) { return !std::ranges::binary_search(*possible, rank); });
    }
    possible = std::move(sorted);
  }
  return possible && possible->empty() ? std::nullopt : possible;
}

Job JobOf(const DumpFile& file, Rank rank) {
  const Dump& dump = file.dump;
  Micros patience = 0;
  for (const Entry& entry : dump.entries) {
    if (entry.state != Entry::State::kFinished) {
      patience = std::max(patience, dump.groups[entry.group].timeout);
    }
  }
  return {file.name.folder,
          file.name.series,
          {{rank, &file}},
          dump.world_size,
          dump.first_us,
          dump.last_us,
          dump.entries.empty() ? 0 : dump.last_us + patience + kLongestPause};
}

bool MayBeOneRun(const Job& a, const Job& b) {
  const bool sized = a.stated_world_size != 0 && b.stated_world_size != 0;
  if (sized && a.stated_world_size != b.stated_world_size) return false;
  return a.may_last_until_us == 0 || b.may_last_until_us == 0 ||
         (a.first_us <= b.may_last_until_us && b.first_us <= a.may_last_until_us);
}

void Merge(Job& job, const Job& part) {
  job.files.insert(part.files.begin(), part.files.end());
  job.stated_world_size = std::max(job.stated_world_size, part.stated_world_size);
  if (part.may_last_until_us != 0) {
    job.first_us =
        job.may_last_until_us == 0 ? part.first_us : std::min(job.first_us, part.first_us);
  }
  job.last_us = std::max(job.last_us, part.last_us);
  job.may_last_until_us = std::max(job.may_last_until_us, part.may_last_until_us);
  std::filesystem::path common;
  for (auto a = job.folder.begin(), b = part.folder.begin();
       a != job.folder.end() && b != part.folder.end() && *a == *b; ++a, ++b) {
    common /= *a;
  }
  job.folder = common;
}

class Sorter {
 public:
  Sorter(const Catalogue& catalogue, std::vector<std::string>& remarks)
      : catalogue_(catalogue), remarks_(remarks) {}

  std::vector<Job> Sort(const std::deque<DumpFile>& files) {
    std::map<std::pair<std::filesystem::path, std::string>, std::vector<const DumpFile*>> series;
    std::vector<const DumpFile*> unnamed;
    std::set<size_t> known;
    for (const DumpFile& file : files) {
      const std::optional<Ranks> possible = PossibleRanks(file.dump, catalogue_);
      if (file.name.rank && (!possible || std::ranges::binary_search(*possible, *file.name.rank))) {
        series[{file.name.folder, file.name.series}].push_back(&file);
        known.insert(file.fingerprint);
      } else {
        unnamed.push_back(&file);
      }
    }
    std::vector<Job> parts;
    for (auto& [key, members] : series) SplitIntoRuns(members, parts);
    std::ranges::stable_sort(parts, std::greater{},
                             [](const Job& job) { return job.files.size(); });
    for (Job& part : parts) Place(std::move(part));

    std::erase_if(unnamed,
                  [&](const DumpFile* file) { return !known.insert(file->fingerprint).second; });
    std::erase_if(unnamed, [&](const DumpFile* file) { return PlaceByContent(*file); });
    for (const DumpFile* file : unnamed) {
      if (unnamed.size() > 1 || !PlaceInVacancy(*file)) LeaveOut(*file);
    }
    std::ranges::stable_sort(jobs_, std::greater{}, &Job::last_us);
    return std::move(jobs_);
  }

 private:
  // A folder keeps an earlier run's file for any rank that wrote none this time.
  void SplitIntoRuns(std::vector<const DumpFile*>& files, std::vector<Job>& parts) {
    std::ranges::stable_sort(files, std::greater{}, [](auto* file) { return file->dump.last_us; });
    std::vector<Job> runs;
    std::set<std::pair<size_t, Rank>> disputed;
    for (const DumpFile* file : files) {
      const Rank rank = *file->name.rank;
      const Job alone = JobOf(*file, rank);
      const auto run =
          std::ranges::find_if(runs, [&](const Job& job) { return MayBeOneRun(job, alone); });
      if (run == runs.end()) {
        runs.push_back(alone);
        continue;
      }
      Merge(*run, alone);
      const DumpFile*& held = run->files.at(rank);
      if (held->fingerprint == file->fingerprint) continue;
      if (IsSameProcess(held->dump, file->dump) || held->dump.cut_off || file->dump.cut_off) {
        if (Worth(file->dump) > Worth(held->dump)) held = file;
        continue;
      }
      disputed.emplace(run - runs.begin(), rank);
      remarks_.push_back(fmt::format(
          "{} and {} differ, yet both are named for rank {}, so both were left out; keep one, or "
          "give each job a folder of its own",
          held->path.string(), file->path.string(), rank));
    }
    for (const auto& [run, rank] : disputed) runs[run].files.erase(rank);
    for (Job& run : runs) {
      if (!run.files.empty()) parts.push_back(std::move(run));
    }
  }

  // Each host's folder may hold some of a job's ranks, or a copy of what another folder holds.
  void Place(Job part) {
    Job* best = nullptr;
    const auto distance = [&](const Job& job) {
      return std::pair(job.series != part.series, std::abs(job.last_us - part.last_us));
    };
    for (Job& job : jobs_) {
      if (!MayBeOneRun(job, part)) continue;
      const bool fits = std::ranges::all_of(part.files, [&](const auto& entry) {
        const auto held = job.files.find(entry.first);
        const DumpFile& file = *entry.second;
        return held == job.files.end() || held->second->fingerprint == file.fingerprint ||
               (file.dump.cut_off && IsSameProcess(file.dump, held->second->dump));
      });
      if (fits && (best == nullptr || distance(job) < distance(*best))) best = &job;
    }
    if (best == nullptr) return jobs_.push_back(std::move(part));
    Merge(*best, part);
  }

  bool PlaceByContent(const DumpFile& file) {
    const std::optional<Ranks> possible = PossibleRanks(file.dump, catalogue_);
    if (!possible || possible->size() != 1) return false;
    remarks_.push_back(fmt::format("{} was taken for rank {}, as its content shows",
                                   file.path.string(), possible->front()));
    Place(JobOf(file, possible->front()));
    return true;
  }

  // The one file without a rank, in the folder of the one job that lacks exactly one.
  bool PlaceInVacancy(const DumpFile& file) {
    if (jobs_.size() != 1 || !MayBeOneRun(jobs_[0], JobOf(file, 0))) return false;
    Job& job = jobs_[0];
    const auto is_its_copy = [&](const auto& entry) {
      return IsSameProcess(file.dump, entry.second->dump);
    };
    if (job.files.size() + 1 != job.WorldSize() || std::ranges::any_of(job.files, is_its_copy)) {
      return false;
    }
    Rank vacant = 0;
    while (job.files.contains(vacant)) ++vacant;
    const std::optional<Ranks> possible = PossibleRanks(file.dump, catalogue_);
    if (possible && !std::ranges::binary_search(*possible, vacant)) return false;
    remarks_.push_back(fmt::format("{} was taken for rank {}, the only one without a dump",
                                   file.path.string(), vacant));
    Merge(job, JobOf(file, vacant));
    return true;
  }

  void LeaveOut(const DumpFile& file) {
    const std::optional<Ranks> possible = PossibleRanks(file.dump, catalogue_);
    remarks_.push_back(fmt::format(
        "{} was left out: {}, and it could be from {}; end its name in its global rank, as in "
        "rank_3",
        file.path.string(),
        file.name.rank ? fmt::format("its groups do not hold rank {}", *file.name.rank)
                       : "its name gives no rank",
        possible ? "any of " + NameRanks(*possible) : "any rank"));
  }

  const Catalogue& catalogue_;
  std::vector<std::string>& remarks_;
  std::vector<Job> jobs_;
};

}  // namespace

uint32_t Job::WorldSize() const {
  uint32_t size = files.rbegin()->first + 1;
  for (const auto& [rank, file] : files) size = std::max(size, file->dump.least_world_size);
  return size;
}

std::vector<Job> SortIntoJobs(const std::deque<DumpFile>& files, const Catalogue& catalogue,
                              std::vector<std::string>& remarks) {
  return Sorter(catalogue, remarks).Sort(files);
}

}  // namespace lockstep::dumps
