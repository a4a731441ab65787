#include "collector/sources/logs/census.h"

#include <algorithm>
#include <csignal>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

class CensusTaker {
 public:
  CensusTaker(const Job& job, Census& census) : job_(job), census_(census) {}

  void Take() {
    for (const Run* run : job_.runs) Survey(*run);
    RankByCommunicators();
    for (const Run* run : job_.runs) {
      for (const Launcher& launcher : run->launchers) AddWorkers(launcher);
    }
    for (const Run* run : job_.runs) AddAccounts(*run, false);
    for (const Run* run : job_.runs) AddAccounts(*run, true);
    PlaceTracebacks();
    if (!census_.ranks.empty()) Count(census_.ranks.rbegin()->first);
    for (auto& [rank, account] : census_.ranks) Complete(account, rank);
    for (Account& account : census_.unranked) Complete(account, std::nullopt);
  }

 private:
  uint32_t& world_size() { return census_.testimony.world_size; }
  void Count(Rank rank) { world_size() = std::max(world_size(), std::min(rank + 1, kMaxRanks)); }

  void Survey(const Run& run) {
    JobTestimony& all = census_.testimony;
    const JobTestimony& part = run.testimony;
    all.tallies.insert(all.tallies.end(), part.tallies.begin(), part.tallies.end());
    all.world_size = std::max(all.world_size, part.world_size);
    if (!all.unequal_sizes) all.unequal_sizes = part.unequal_sizes;
    if (!all.interruption) all.interruption = part.interruption;
    if (all.interrupted_by == 0) all.interrupted_by = part.interrupted_by;
    all.hides_ranks |= part.hides_ranks || (run.locals_heard.size() == 1 && !run.launchers.empty());
    all.left_dumps |= part.left_dumps;
    all.was_rerun = job_.was_rerun;
    launchers_ += run.launchers.size();
    tasks_are_ranks_ |= run.tasks_are_ranks;
    tasks_are_hosts_ |= run.tasks_are_hosts || run.has_banner || !run.launchers.empty();
    group_ranks_recur_ |= run.group_ranks_recur;
    hosts_.insert(run.hosts.begin(), run.hosts.end());
    if (run.first_timeout &&
        (first_timed_out_ == nullptr || run.first_timeout < first_timed_out_->first_timeout)) {
      first_timed_out_ = &run;
    }
    if (!run.absent_in_group.empty()) absent_in_group_ = run.absent_in_group;
    for (const auto& [key, account] : run.accounts) {
      const Voice& voice = account.voice;
      has_global_ranks_ |= voice.rank && (account.waited || account.counters);
      if (voice.rank || account.group_rank) Count(voice.rank ? *voice.rank : *account.group_rank);
      if (voice.rank && voice.local && voice.rank >= voice.local)
        NoteFirstRank(voice.label, *voice.rank - *voice.local);
    }
    for (const Communicator& each : run.communicators)
      world_size() = std::max(world_size(), each.size);
    for (const Launcher& launcher : run.launchers) {
      if (launcher.first_rank) NoteFirstRank(launcher.label, *launcher.first_rank);
      if (launcher.first_rank) Count(*launcher.first_rank + launcher.CountWorkers() - 1);
    }
  }

  void NoteFirstRank(const std::string& label, Rank first) {
    const auto [known, added] = first_ranks_.try_emplace(label, first);
    if (known->second != first) known->second.reset();
  }

  // Of the host with this label, on which so many ranks are known to run.
  std::optional<Rank> FirstRankOn(const std::string& label, uint32_t ranks) {
    if (const auto known = first_ranks_.find(label); known != first_ranks_.end())
      return launchers_ > 1 && label.empty() ? std::nullopt : known->second;
    if (launchers_ == 1 && first_ranks_.size() == 1) return first_ranks_.begin()->second;
    const bool is_only_host = launchers_ <= 1 && first_ranks_.empty() &&
                              world_size() <= std::max(ranks, workers_of_only_launcher_);
    return is_only_host ? std::optional<Rank>(0) : std::nullopt;
  }

  // A process's first communicator of the job's size gives its rank.
  void RankByCommunicators() {
    std::map<Rank, int> claims;
    std::map<std::string, const Account*> without_set_up;
    std::set<std::string_view> hosts;
    for (const Run* run : job_.runs) {
      for (const Communicator& each : run->communicators) {
        if (each.size != world_size() || !run->accounts.contains(each.owner)) continue;
        if (!each.rank) without_set_up[each.owner] = &run->accounts.at(each.owner);
        if (!each.rank) hosts.insert(run->accounts.at(each.owner).host);
        if (each.rank && census_.by_key.try_emplace(each.owner, *each.rank).second)
          ++claims[*each.rank];
      }
    }
    // An excerpt has no set-up. If one host has the whole job, each rank has the GPU of its number.
    if (claims.empty() && hosts.size() == 1 && without_set_up.size() == world_size()) {
      census_.takes_devices_for_ranks = true;
      for (const auto& [key, account] : without_set_up) {
        if (account->device < world_size()) ++claims[census_.by_key[key] = *account->device];
      }
    }
    std::erase_if(census_.by_key, [&](const auto& entry) { return claims[entry.second] > 1; });
  }

  void Add(std::optional<Rank> rank, Account account) {
    if (!rank || *rank >= kMaxRanks) return census_.unranked.push_back(std::move(account));
    const auto [known, added] = census_.ranks.try_emplace(*rank);
    known->second.Absorb(std::move(account));
  }

  void AddWorkers(const Launcher& launcher) {
    const uint32_t workers = launcher.CountWorkers();
    if (launchers_ == 1) workers_of_only_launcher_ = workers;
    const std::optional<Rank> first =
        launcher.first_rank ? launcher.first_rank : FirstRankOn(launcher.label, workers);
    size_t seen = launcher.signalled.size();
    for (const Launcher::Worker& worker : launcher.failed) {
      Account account{.voice = {.label = launcher.label}, .host = launcher.host, .pid = worker.pid};
      account.exit = worker.exit;
      const auto signalled =
          worker.pid == 0 ? launcher.signalled.end() : launcher.signalled.find(worker.pid);
      account.was_torn_down = signalled != launcher.signalled.end();
      if (account.was_torn_down) account.exit->quote = signalled->second;
      seen += account.was_torn_down || !launcher.signals_only_survivors ? 0 : 1;
      const auto rank =
          first && worker.local ? std::optional(*first + *worker.local) : std::nullopt;
      if (rank && worker.pid != 0) NotePid(worker.pid, *rank);
      Add(rank, std::move(account));
    }
    if (!first || (launcher.failed.empty() && launcher.signalled.empty())) return;
    // Launchers end their workers in the order of ranks, in which they got their pids too.
    std::deque<std::pair<uint32_t, Quote>> unplaced;
    for (const auto& entry : launcher.signalled) {
      if (seen == workers &&
          std::ranges::count(launcher.failed, entry.first, &Launcher::Worker::pid) == 0)
        unplaced.emplace_back(entry);
    }
    // A worker that had exited with 0 is in neither list, so it is known only from a rank above it.
    for (Rank rank = *first; rank < std::min(*first + workers, kMaxRanks); ++rank) {
      Account& account = census_.ranks[rank];
      account.is_accounted_for = !launcher.failed.empty();
      account.was_torn_down |=
          !account.exit && (seen >= workers || !launcher.signals_only_survivors);
      if (account.host.empty()) account.host = launcher.host;
      if (account.exit || unplaced.empty()) continue;
      std::tie(account.pid, account.other_quote) = unplaced.front();
      unplaced.pop_front();
      NotePid(account.pid, rank);
    }
  }

  void NotePid(uint32_t pid, Rank rank) {
    const auto [known, added] = by_pid_.try_emplace(pid, rank);
    if (known->second != rank) known->second.reset();
  }

  std::optional<Rank> RankOf(const std::string& key, const Account& account) {
    const Voice& voice = account.voice;
    if (voice.rank) return voice.rank;
    if (const auto known = census_.by_key.find(key); known != census_.by_key.end())
      return known->second;
    if (voice.local) {
      const std::optional<Rank> first = FirstRankOn(voice.label, *voice.local + 1);
      if (first) return *first + *voice.local;
    }
    if (const auto known = by_pid_.find(account.pid); known != by_pid_.end() && !account.device)
      return known->second;
    if (voice.task && tasks_are_ranks_ && !tasks_are_hosts_) return voice.task;
    // Where others give their own rank, a group's counts only in the default group.
    const bool is_default = account.waited && account.waited->wait.group == "0";
    return !group_ranks_recur_ && (!has_global_ranks_ || is_default) ? account.group_rank
                                                                     : std::nullopt;
  }

  // Those that only repeat another's words come second, and count where that one's are lost.
  void AddAccounts(const Run& run, bool adds_echoes) {
    const auto add = [&](const std::string& key, const Account& account) {
      const bool is_known_by_pid = !account.threads.empty() || key.starts_with("ras ");
      const bool is_echo = account.waited && account.waited->is_echo && !account.voice.rank;
      if ((is_echo || is_known_by_pid) != adds_echoes) return;
      const std::optional<Rank> rank = RankOf(key, account);
      if (rank && account.pid != 0) NotePid(account.pid, *rank);
      // A launcher's own end says nothing that it has not told of its workers.
      if (key.starts_with("task ") && !rank && launchers_ > 0 && account.exit &&
          account.exit->code != -SIGKILL) {
        return;
      }
      const bool is_secondhand =
          is_echo && account.waited->wait.failure == FailedWait::Failure::kRefused;
      if (is_secondhand) return Add(account.group_rank, account);
      if (is_echo && has_own_waits_ && (!rank || has_global_ranks_)) return;
      has_own_waits_ |= account.waited && !is_echo;
      Add(rank, account);
    };
    for (const auto& [key, account] : run.accounts) add(key, account);
    for (const Account& account : run.unattributed) add("", account);
  }

  // A traceback without a prefix is that of the rank which its launcher then saw fail.
  void PlaceTracebacks() {
    constexpr uint64_t kLinesToExit = 2000;
    std::vector<Account*> failed;
    const auto consider = [&](Account& account) {
      if (account.exit && !account.raised && !account.waited && !account.was_torn_down &&
          (account.exit->code > 0 || account.exit->code == -SIGABRT)) {
        failed.push_back(&account);
      }
    };
    for (auto& [rank, account] : census_.ranks) consider(account);
    for (Account& account : census_.unranked) consider(account);
    std::vector<Account*> nameless;
    bool has_nameless_waits = false;
    for (Account& account : census_.unranked) {
      if (account.raised && !account.exit && nameless.size() < kMaxUnattributed * 4)
        nameless.push_back(&account);
      has_nameless_waits |= account.waited.has_value();
    }
    for (Account* account : failed) {
      const Exit& exit = *account->exit;
      const auto fits = [&](const Account* each) {
        return each->raised && each->raised->aborts == (exit.code == -SIGABRT) &&
               (each->raised->quote.file != exit.quote.file ||
                each->raised->quote.line + kLinesToExit >= exit.line);
      };
      const auto source = std::ranges::find_if(nameless, fits);
      // Any of those that failed may have printed a victim's error.
      if (has_nameless_waits && (failed.size() > 1 || source == nameless.end())) {
        account->exit->was_late = true;
        account->exit->stamp.reset();
        if (source != nameless.end()) (*source)->raised->is_fatal = true;
      } else if (source != nameless.end()) {
        account->raised = std::exchange((*source)->raised, std::nullopt);
      }
    }
  }

  // A file's order may not be the job's, and another host's file does not show the timeout.
  void DateExit(Account& account) const {
    constexpr int64_t kSecondsOfDoubt = 45;
    if (!account.exit || !account.exit->stamp || first_timed_out_ == nullptr) return;
    Exit& exit = *account.exit;
    const bool is_other_file = exit.quote.file.Reveal() != first_timed_out_->file;
    if (*exit.stamp + kSecondsOfDoubt >= *first_timed_out_->first_timeout) {
      exit.was_late |= is_other_file;
      return;
    }
    exit.was_late = false;
    if (account.raised && !account.waited) account.raised->was_late = false;
  }

  void Complete(Account& account, std::optional<Rank> rank) {
    DateExit(account);
    if (account.raised && account.exit) {
      Raised& raised = *account.raised;
      raised.is_fatal |= raised.aborts || account.exit->code > 0;
      // It was killed, or crashed, long after it had caught this.
      if (!raised.is_fatal && !account.was_torn_down) account.raised.reset();
    }
    if (account.raised && has_own_waits_ && Has(account.raised->type, "OutOfMemory") &&
        !account.waited)
      account.raised->is_fatal = true;
    if (account.link_fault) {
      const auto host = hosts_.find(account.link_fault->peer_address);
      if (host != hosts_.end()) account.link_fault->peer_host = host->second;
    }
    if (!account.waited) return;
    // A group's ranks are the job's if one of them, other than its first, has the same in both.
    FailedWait& wait = account.waited->wait;
    const bool is_world = rank ? rank == wait.group_rank : false;
    if (account.waited->awaited_in_group && is_world)
      wait.awaited = {*account.waited->awaited_in_group};
    if (!is_world) wait.awaited.clear();
    const bool is_default = wait.group.empty() || wait.group == "0";
    if (is_world && is_default && wait.awaited.empty() && wait.number)
      wait.awaited = absent_in_group_.size() <= 64 ? absent_in_group_ : Ranks{};
    if (!wait.awaited.empty()) Count(wait.awaited.back());
  }

  const Job& job_;
  Census& census_;
  size_t launchers_ = 0;
  uint32_t workers_of_only_launcher_ = 0;
  std::map<std::string, std::optional<Rank>> first_ranks_;  // By label. Empty where hosts share it.
  std::map<uint32_t, std::optional<Rank>> by_pid_;
  std::map<std::string, std::string> hosts_;
  const Run* first_timed_out_ = nullptr;
  Ranks absent_in_group_;
  bool tasks_are_ranks_ = false;
  bool tasks_are_hosts_ = false;
  bool group_ranks_recur_ = false;
  bool has_global_ranks_ = false;
  bool has_own_waits_ = false;
};

}  // namespace

Census::Census(const Job& job) { CensusTaker(job, *this).Take(); }

}  // namespace lockstep::logs
