#include "collector/sources/logs/jobs.h"

#include <algorithm>

#include "collector/sources/logs/bounds.h"

namespace lockstep::logs {
namespace {

// Hosts' zones may differ too.
constexpr int64_t kSecondsOfOneEnd = int64_t{12} * 3600;

// What only one file of a job can tell: a rank's wait, its exception, its end and its set-up.
struct Claims {
  enum Part { kWait, kException, kEnd, kSetUp };

  Claims() = default;
  explicit Claims(const Run& run) : when(run.last_trouble) {
    for (const auto& [key, account] : run.accounts) {
      if (!account.voice.rank) continue;
      // A launcher's summary repeats an exception that is in the rank's own file.
      if (account.waited && account.waited->wait.number)
        values[{kWait, *account.voice.rank}] = Mix(0, account.waited->wait.quote.text);
      if (account.raised && account.raised->is_fatal)
        values[{kException, *account.voice.rank}] = Mix(0, account.raised->message);
    }
    for (const Launcher& launcher : run.launchers) {
      if (launcher.first_rank) values[{kEnd, *launcher.first_rank}] = run.fingerprint;
    }
    uint32_t size = 0;
    for (const Communicator& each : run.communicators) size = std::max(size, each.size);
    for (const Communicator& each : run.communicators) {
      if (each.size == size && each.rank && each.id != 0)
        values.try_emplace(
            {kSetUp,
             Mix(Mix(*each.rank, size),
                 run.accounts.contains(each.owner) ? run.accounts.at(each.owner).host : "")},
            Mix(0, each.owner));
    }
  }

  bool Contradict(const Claims& other) const {
    if (when && other.when && std::abs(*when - *other.when) > kSecondsOfOneEnd) return true;
    return std::ranges::any_of(other.values, [&](const auto& entry) {
      const auto own = values.find(entry.first);
      return own != values.end() && own->second != entry.second;
    });
  }

  Stamp when;
  std::map<std::pair<Part, uint64_t>, uint64_t> values;
};

}  // namespace

bool Job::HasTrouble() const { return std::ranges::any_of(runs, &Run::HasTrouble); }

Stamp Job::LastTrouble() const {
  Stamp last;
  for (const Run* run : runs) last = std::max(last, run->last_trouble);
  return last;
}

std::vector<Job> SortIntoJobs(const std::deque<LogFile>& files, size_t& left_out) {
  std::vector<Job> jobs;
  std::vector<Claims> claimed;
  std::set<uint64_t> copies;
  for (const LogFile& file : files) {
    uint64_t fingerprint = 0;
    for (const Run& run : file.runs) {
      fingerprint = Mix(Mix(fingerprint, run.fingerprint),
                        run.accounts.empty() ? "" : run.accounts.begin()->first);
      for (const auto& [key, account] : run.accounts)
        fingerprint = Mix(Mix(fingerprint, key), account.voice.rank.value_or(-1));
    }
    if (!copies.insert(fingerprint).second) continue;
    size_t next = 0;
    for (auto run = file.runs.rbegin(); run != file.runs.rend(); ++run, ++next) {
      Claims claims(*run);
      while (next < jobs.size() && claimed[next].Contradict(claims)) ++next;
      if (next >= kMaxJobs) {
        ++left_out;
        continue;
      }
      jobs.resize(std::max(jobs.size(), next + 1));
      claimed.resize(jobs.size());
      jobs[next].runs.push_back(&*run);
      jobs[next].was_rerun |= run != file.runs.rbegin();
      claimed[next].values.merge(claims.values);
      if (claims.when) claimed[next].when = claims.when;
    }
  }
  std::ranges::stable_sort(jobs, std::greater{}, [](const Job& job) {
    return std::pair(!job.was_rerun,
                     job.was_rerun ? INT64_MIN : job.LastTrouble().value_or(INT64_MIN));
  });
  return jobs;
}

}  // namespace lockstep::logs
