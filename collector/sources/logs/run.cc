#include "collector/sources/logs/run.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

// One line has the call, the next its group, and a traceback its site.
void MergeWaits(Waited& known, Waited later) {
  const auto rank_of = [](const Waited& waited) {
    return std::pair(waited.is_echo, waited.wait.failure == FailedWait::Failure::kWatchdogStuck);
  };
  if (rank_of(later) < rank_of(known) || (known.is_vague && !later.is_vague && !later.is_echo))
    std::swap(known, later);
  FailedWait& wait = known.wait;
  if (wait.number && later.wait.number && wait.number != later.wait.number) return;
  if (!wait.number) wait.number = later.wait.number;
  if (wait.group.empty() && !later.wait.group.empty() && later.wait.number) {
    wait.group = later.wait.group;
    wait.group_name_is_shared = later.wait.group_name_is_shared;
    wait.group_rank = later.wait.group_rank;  // The call's own line may have another group's.
  }
  // The thread of a call on a stream has often run on by the time that it raises.
  const bool is_same_call = later.wait.number.has_value() || wait.backend != &backends::kNccl ||
                            (!wait.signature.operation.empty() &&
                             later.wait.signature.operation == wait.signature.operation);
  if (known.frames.empty() && is_same_call) known.frames = std::move(later.frames);
}

}  // namespace

void Account::Absorb(Account other) {
  const auto fill = [](auto& own, auto& theirs) {
    if (!own) own = std::move(theirs);
  };
  if (waited && other.waited) MergeWaits(*waited, *other.waited);
  if (raised && other.raised && !raised->is_fatal && other.raised->is_fatal) raised.reset();
  fill(waited, other.waited);
  fill(counters, other.counters);
  fill(link_fault, other.link_fault);
  fill(raised, other.raised);
  fill(exit, other.exit);
  fill(unanswering, other.unanswering);
  fill(other_quote, other.other_quote);
  fill(pid, other.pid);
  if (host.empty()) host = other.host;
  if (!other.threads.empty()) threads = std::move(other.threads);
  is_given_up_for_dead |= other.is_given_up_for_dead;
  was_torn_down |= other.was_torn_down;
  is_accounted_for |= other.is_accounted_for;
}

uint32_t Launcher::CountWorkers() const {
  size_t count = signalled.size();
  Rank highest = 0;
  for (const Worker& worker : failed) {
    count += signals_only_survivors && !signalled.contains(worker.pid) ? 1 : 0;
    highest = std::max(highest, worker.local.value_or(0));
  }
  return std::max<size_t>(count, highest + 1);
}

Account& Run::AccountAt(const std::string& key) {
  has_content = true;
  if (accounts.size() < kMaxEntries || accounts.contains(key)) return accounts[key];
  is_overfull = true;
  return overflow_ = {};
}

Account* Run::AccountOf(const Voice& voice, std::optional<Rank> group_rank) {
  // A group's ranks are never above the job's, so this prefix was torchrun's.
  const bool is_global = voice.rank && (voice.local || voice.rank >= group_rank);
  const std::optional<Rank> local = voice.local ? voice.local
                                    : is_global ? std::nullopt
                                                : voice.rank;
  const std::string key = is_global    ? fmt::format("rank {}", *voice.rank)
                          : local      ? fmt::format("local {} {}", *local, voice.label)
                          : voice.pid  ? fmt::format("pid {} {}", voice.pid, voice.label)
                          : group_rank ? fmt::format("member {}", *group_rank)
                                       : "";
  if (key.empty()) return nullptr;
  Account& account = AccountAt(key);
  account.voice = voice;
  account.voice.local = local;
  if (!is_global) account.voice.rank.reset();
  if (!account.group_rank) account.group_rank = group_rank;
  if (voice.pid != 0) account.pid = voice.pid;
  return &account;
}

Account& Run::AccountOr(const Voice& voice, std::optional<Rank> group_rank) {
  if (Account* account = AccountOf(voice, group_rank)) return *account;
  has_content = true;
  // The first may be the cause, and the last those that the job ended with.
  if (unattributed.size() == kMaxUnattributed)
    unattributed.erase(unattributed.begin() + kMaxUnattributed / 4);
  return unattributed.emplace_back(Account{voice});
}

Quote Run::QuoteOf(const Line& line) const {
  return {Secret(file), line.number, Secret(Kept(Trimmed(line.text)))};
}

void Run::NoteWait(Account& account, Waited waited, const Line& line) {
  waited.wait.quote = QuoteOf(line);
  waited.wait.repeats = line.voice.repeats;
  testimony.hides_ranks |= line.voice.repeats > 0;
  has_failure = true;
  if (line.voice.stamp) last_trouble = line.voice.stamp;
  if (waited.wait.failure != FailedWait::Failure::kLostPeer && !waited.is_vague) {
    has_timed_out = true;
    if (!first_timeout) first_timeout = line.voice.stamp;
  }
  if (account.waited) return MergeWaits(*account.waited, std::move(waited));
  account.waited = std::move(waited);
}

void Run::NoteInterruption(uint32_t signal, const Line& line) {
  has_content = true;
  if (!testimony.interruption) testimony.interruption = QuoteOf(line);
  if (testimony.interrupted_by == 0) testimony.interrupted_by = signal;
}

}  // namespace lockstep::logs
