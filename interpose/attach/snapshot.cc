#include "interpose/attach/snapshot.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <deque>
#include <set>
#include <thread>

#include "interpose/attach/discovery.h"
#include "interpose/attach/host_list.h"
#include "interpose/attach/process_watch.h"
#include "interpose/attach/ras.h"
#include "interpose/sites/job_title.h"
#include "interpose/sites/secrets.h"
#include "interpose/sites/utf8.h"
#include "proto/format.h"

namespace lockstep::attach {
namespace {

constexpr int kLooks = 10;
constexpr int kMaxChildren = 4;
constexpr uint32_t kMaxRanksOfHost = 4096;

uint64_t UnixMicroseconds() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

[[noreturn]] void RefuseSeveral(const std::vector<FoundJob>& jobs) {
  constexpr size_t kMaxCommandBytes = 80;
  std::vector<std::string> lines;
  for (const FoundJob& job : jobs) {
    std::vector<pid_t> pids;
    for (const FoundRank& rank : job.ranks) pids.push_back(rank.target->pid);
    const std::string command = MaskedCommand(ReadWhole(FolderOf(pids.front()) + "/cmdline"));
    // A rank brings its peers, if they share a job's name.
    const size_t count = pids.size();
    if (!job.ranks.front().identity.job.empty()) pids.resize(1);
    lines.push_back(fmt::format("lockstep attach {}  # {} rank{}: {}", fmt::join(pids, " "), count,
                                count == 1 ? "" : "s", ValidUtf8(command, kMaxCommandBytes)));
  }
  throw SeveralJobs{std::move(lines)};
}

class JobWatch {
 public:
  JobWatch(FoundJob& job, pb::Snapshot& snapshot) : ranks_(job.ranks), snapshot_(snapshot) {
    const Identity& first = ranks_.front().identity;
    snapshot_.set_job(first.job);
    const JobTitle title = ReadJobTitle(FolderOf(ranks_.front().target->pid),
                                        [&](const char* name) { return first.Variable(name); });
    snapshot_.set_script(ValidUtf8(title.script));
    snapshot_.set_scheduler_id(ValidUtf8(title.scheduler_id));
    std::set<std::string> unseen;
    for (const FoundRank& rank : ranks_)
      unseen.insert(rank.identity.unseen.begin(), rank.identity.unseen.end());
    for (const std::string& library : unseen) snapshot_.add_unseen()->set_library(library);
    for (std::string& host : ExpandHostList(first.Variable("SLURM_STEP_NODELIST")))
      snapshot_.add_job_hosts(std::move(host));
    NumberRanks();
    if (job.is_whole && has_one_world_) AddEndedRanks();
  }

  void Run(std::chrono::milliseconds length) {
    std::vector<pid_t> pids;
    std::deque<ProcessWatch> watches;
    for (FoundRank& rank : ranks_) {
      pids.push_back(rank.target->pid);
      watches.emplace_back(*rank.target).TakeLook();
    }
    const auto start = std::chrono::steady_clock::now();
    const RasAnswer counts = AskRas(pids, ranks_.front().identity.variables);
    for (int look = 1; look < kLooks; ++look) {
      std::this_thread::sleep_until(start + length * look / kLooks);
      for (ProcessWatch& watch : watches) watch.TakeLook();
    }
    std::this_thread::sleep_until(start + length);
    snapshot_.set_watched_us(std::chrono::microseconds(length).count());
    for (size_t i = 0; i < ranks_.size(); ++i) Conclude(ranks_[i], watches[i], ProcessAt(i));
    if (!counts.problem.empty())
      limitations_.insert("NCCL's RAS gave no counts: " + counts.problem);
    if (!counts.launches.empty())
      AddLaunches(counts, AskRas(pids, ranks_.front().identity.variables));
    for (const std::string& text : limitations_) snapshot_.add_limitations(text);
  }

 private:
  pb::WatchedProcess& ProcessAt(size_t index) {
    return *snapshot_.mutable_processes(static_cast<int>(index));
  }

  template <typename PlaceOf>
  bool TryNumbering(PlaceOf place_of) {
    std::set<uint32_t> taken;
    snapshot_.clear_processes();
    for (const FoundRank& rank : ranks_) {
      const std::optional<Place> place = place_of(rank.identity);
      if (!place || !taken.insert(place->rank).second) return false;
      pb::WatchedProcess& process = *snapshot_.add_processes();
      process.set_pid(rank.target->pid);
      process.set_rank(place->rank);
      process.set_world_size(place->world_size);
      if (rank.identity.launched) process.set_launched(rank.identity.launched->world_size);
    }
    return true;
  }

  void NumberRanks() {
    const auto is_in_part = [](const FoundRank& rank) {
      const Identity& identity = rank.identity;
      return identity.joined && identity.launched && identity.joined->world_size != 0 &&
             identity.joined->world_size < identity.launched->world_size;
    };
    has_one_world_ = std::ranges::none_of(ranks_, is_in_part) &&
                     TryNumbering([](const Identity& identity) { return identity.place(); });
    if (has_one_world_) return;
    if (TryNumbering([](const Identity& identity) { return identity.launched; })) {
      limitations_.insert(
          "the job has several worlds, so ranks go by their launcher's numbers, and only stacks "
          "were compared");
      return;
    }
    uint32_t next = 0;
    TryNumbering([&](const Identity&) { return Place{next++, 0}; });
    limitations_.insert("these processes have no ranks of their own, so they are numbered by pid");
  }

  // torchrun says which ranks it has started here, and lets the others run on after a clean exit.
  void AddEndedRanks() {
    const FoundRank& any = ranks_.front();
    const auto number = [&](std::string_view name) {
      return ParseNumber(any.identity.Variable(name));
    };
    const auto count = number("LOCAL_WORLD_SIZE");
    const auto local = number("LOCAL_RANK");
    const uint32_t rank = ProcessAt(0).rank();
    if (!count || !local || *local > rank || *count > kMaxRanksOfHost || number("RANK") != rank ||
        !number("TORCHELASTIC_RESTART_COUNT")) {
      return;
    }
    std::set<uint32_t> alive;
    for (const pb::WatchedProcess& process : snapshot_.processes()) alive.insert(process.rank());
    // A child that is no rank yet may be about to become one.
    const auto is_child = [&](const auto& entry) {
      return entry.second.parent == any.parent && !entry.second.has_ended() &&
             InitialVariables(entry.first).contains("LOCAL_RANK");
    };
    if (std::cmp_not_equal(std::ranges::count_if(ListProcesses(), is_child), alive.size())) return;
    for (uint32_t peer = rank - *local; peer < rank - *local + *count; ++peer) {
      if (!alive.contains(peer)) MarkEnded(*snapshot_.add_processes(), peer);
    }
  }

  static void MarkEnded(pb::WatchedProcess& process, uint32_t rank) {
    process.Clear();
    process.set_rank(rank);
    process.set_has_ended(true);
  }

  static void AddChildren(const FoundRank& rank, pb::WatchedProcess& process) {
    for (const pid_t pid : rank.children) {
      if (process.children_size() == kMaxChildren) return;
      Target target(pid);
      if (!target.python) continue;
      pb::WatchedProcess seen;
      ProcessWatch(target).AddThreads(seen);
      if (seen.threads().empty()) continue;
      pb::WatchedProcess::Child& child = *process.add_children();
      child.set_pid(pid);
      *child.mutable_thread() = seen.threads(0);
    }
  }

  void Conclude(const FoundRank& rank, ProcessWatch& watch, pb::WatchedProcess& process) {
    watch.AddThreads(process);
    if (has_one_world_) watch.AddTorch(process);
    process.set_read_at_us(UnixMicroseconds());
    AddChildren(rank, process);
    rank.target->pages.Forget();
    const std::optional<ProcessStatus> status = StatusOf(rank.target->pid);
    if (!status || status->has_ended()) return MarkEnded(process, process.rank());
    if (!rank.target->python_problem.empty()) limitations_.insert(rank.target->python_problem);
    if (!process.groups().empty() && !process.has_calls()) {
      limitations_.insert(
          "PyTorch's Flight Recorder is off, or is of a release whose memory lockstep cannot read, "
          "so earlier calls were not compared");
    }
  }

  // A job that runs has unequal counts too.
  void AddLaunches(const RasAnswer& earlier, const RasAnswer& later) {
    for (pb::WatchedProcess& process : *snapshot_.mutable_processes()) {
      for (const auto& [key, count] : earlier.launches) {
        const auto again = later.launches.find(key);
        if (std::cmp_not_equal(key.first, process.pid()) || again == later.launches.end() ||
            again->second != count) {
          continue;
        }
        pb::WatchedProcess::Launches& launches = *process.add_launches();
        launches.set_communicator(key.second);
        launches.set_collectives(count);
      }
    }
  }

  std::vector<FoundRank>& ranks_;  // As the snapshot's first processes.
  pb::Snapshot& snapshot_;
  bool has_one_world_ = false;
  std::set<std::string> limitations_;
};

}  // namespace

pb::Snapshot TakeSnapshot(const std::vector<pid_t>& pids, std::chrono::milliseconds watch_for) {
  ReadLabelSetting();
  std::vector<FoundJob> jobs = FindJobs(pids);
  if (jobs.size() > 1) RefuseSeveral(jobs);
  pb::Snapshot snapshot;
  snapshot.set_format(kUnfoldedFormat);
  if (utsname names{}; uname(&names) == 0) snapshot.set_host(ValidUtf8(names.nodename));
  if (!jobs.empty()) JobWatch(jobs.front(), snapshot).Run(watch_for);
  snapshot.set_taken_at_us(UnixMicroseconds());
  return snapshot;
}

}  // namespace lockstep::attach
