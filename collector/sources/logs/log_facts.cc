#include "collector/sources/logs/log_facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "collector/facts/facts.h"
#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/nccl_lines.h"

namespace lockstep::logs {
namespace {

Stack StackOf(const Frames& frames, Model& model) {
  std::vector<Interned<Frame>> interned;
  for (const bool is_python : {true, false}) {
    for (const Frame& frame : frames) {
      if (frame.module.empty() == is_python) interned.push_back(Intern(model, frame));
    }
  }
  return {Intern(model, std::move(interned))};
}

Testimony TestimonyOf(const Account& account, Model& model) {
  Testimony said{.counters = account.counters,
                 .link_fault = account.link_fault,
                 .unanswering = account.unanswering,
                 .is_given_up_for_dead = account.is_given_up_for_dead,
                 .was_torn_down = account.was_torn_down,
                 .is_accounted_for = account.is_accounted_for};
  if (account.waited) {
    said.wait = account.waited->wait;
    if (!account.waited->frames.empty()) said.wait->stack = StackOf(account.waited->frames, model);
  }
  if (account.exit) {
    said.order = account.exit->line;
    said.was_late = account.exit->was_late;
  }
  if (account.raised) {
    said.order = account.raised->quote.line;
    said.was_late = account.raised->was_late;
    said.may_have_gone_on = !account.raised->is_fatal;
    said.quotes.push_back(account.raised->quote);
  }
  if (account.exit) said.quotes.push_back(account.exit->quote);
  if (account.other_quote) said.quotes.push_back(*account.other_quote);
  return said;
}

// Stacks and dumps show the moment of the hang, and such a rank had not ended then.
bool IsVictim(const Testimony& said) { return said.was_late || said.wait || said.was_torn_down; }

void StateEnd(const Account& account, Facts& facts, Model& model) {
  if (const std::optional<Raised>& raised = account.raised) {
    facts.Raises({.type = raised->type,
                  .message = Secret(raised->message),
                  .stack = StackOf(raised->frames, model),
                  .last_backward = StackOf({}, model)});
  }
  if (!account.exit) return;
  const int code = account.exit->code;
  facts.Ends(code < 0 ? Process::End{.signal = -code} : Process::End{.exit_code = code});
}

void StateStacks(const Account& account, Facts& facts, Model& model) {
  std::vector<ThreadStack> stacks;
  for (const DumpedThread& thread : account.threads)
    stacks.push_back(
        {thread.main, thread.is_running ? "running" : "", StackOf(thread.frames, model)});
  if (!stacks.empty()) facts.HasStacks(std::move(stacks));
}

Facts::Introduction IntroductionOf(const Account& account, const Model& model) {
  return {.id = model.processes_seen + 1, .host = account.host, .pid = account.pid};
}

bool HasNews(const Account& account) {
  return account.waited || account.raised || account.exit || account.link_fault ||
         account.unanswering || !account.threads.empty();
}

// The calls that NCCL printed, which the engine compares as it does any others.
class CallStater {
 public:
  CallStater(const Census& census, std::map<Rank, Facts>& ranks, Attempt& attempt, Model& model)
      : census_(census), ranks_(ranks), attempt_(attempt), model_(model) {}

  void State(const Job& job) {
    // Without an id, members can only be matched by the order in which they were set up.
    std::map<uint64_t, std::vector<Printed>> groups;
    std::map<std::pair<std::string_view, uint64_t>, uint64_t> made;
    for (const Run* run : job.runs) {
      for (const Communicator& each : run->communicators) {
        const uint64_t kind = Mix(each.id, each.size);
        groups[Mix(kind, made[{each.owner, kind}]++)].push_back({&each, run});
      }
    }
    for (auto& [key, members] : groups) StateGroup(key, members);
  }

  std::map<Rank, Quote> quotes;  // Of each rank's most telling call.
  bool has_dropped_calls = false;

 private:
  struct Printed {
    const Communicator* communicator;
    const Run* run;
    Rank global = 0;
    Rank rank = 0;
    Sequence* sequence = nullptr;
  };

  bool Place(std::vector<Printed>& members) const {
    std::set<Rank> seen;
    return std::ranges::all_of(members, [&](Printed& member) {
      const Communicator& communicator = *member.communicator;
      const auto global = census_.by_key.find(communicator.owner);
      if (global == census_.by_key.end() || !ranks_.contains(global->second)) return false;
      member.global = global->second;
      member.rank = communicator.rank.value_or(member.global);
      const bool has_rank = communicator.rank || communicator.size == attempt_.world_size;
      // Two of the groups that have no id may be taken for one, unless all its members are here.
      const bool is_one_group = communicator.id != 0 || communicator.size == attempt_.world_size;
      return has_rank && is_one_group && seen.insert(member.rank).second;
    });
  }

  void CountUnplaced(uint64_t calls, std::optional<Unchecked> reason) {
    model_.calls += calls;
    if (reason && calls > 0) attempt_.unchecked_calls[*reason] += calls;
  }

  void StateGroup(uint64_t key, std::vector<Printed>& members) {
    const bool is_placed = Place(members);
    const auto keeps_rank = [](const Printed& member) { return member.rank == member.global; };
    const uint32_t size = members.front().communicator->size;
    const bool is_world = size == attempt_.world_size && std::ranges::all_of(members, keeps_rank);
    const auto has_calls = [](const Printed& member) {
      return member.communicator->calls_seen > 0;
    };
    if (std::ranges::none_of(members, has_calls)) return;
    for (Printed& member : members) {
      const Communicator& communicator = *member.communicator;
      const uint64_t collectives = communicator.calls_seen - communicator.messages;
      CountUnplaced(communicator.messages, Unchecked::kUnpaired);
      if (is_placed && !communicator.has_lost_count) {
        Facts& facts = ranks_.at(member.global);
        Member* joined = facts.Announces({.backend = &backends::kNccl,
                                          .key = {key, 0},
                                          .rank = member.rank,
                                          .size = size,
                                          .whole_world = is_world},
                                         {}, true);
        if (joined != nullptr)
          member.sequence = facts.Collectives(*joined, Channel::Type::kCollective);
      }
      if (member.sequence == nullptr) {
        CountUnplaced(collectives, is_placed ? Unchecked::kLost : Unchecked::kUnclearGroup);
        continue;
      }
      CountUnplaced(collectives - communicator.calls.size(), std::nullopt);
      has_dropped_calls |= collectives > communicator.calls.size();
      StateCalls(member);
    }
    std::erase_if(members, [](const Printed& member) { return member.sequence == nullptr; });
    for (const Printed& member : members) ChooseQuote(member);
    StateTally(members);
  }

  // Buffered output loses its tail when a job is killed, so a count is only a lower bound.
  void StateCalls(const Printed& member) {
    const Communicator& communicator = *member.communicator;
    Facts& facts = ranks_.at(member.global);
    facts.HasMade(*member.sequence,
                  {communicator.next_position - communicator.calls.size(), {}, true});
    for (const NcclCall& call : communicator.calls) {
      Interned<CallSpec>& spec =
          specs_[{call.count, call.root, call.operation, call.datatype, call.reduction}];
      if (!spec)
        spec = Intern(model_,
                      CallSpec{.signature = SignatureOf(call), .site = StackOf({}, model_).site});
      facts.Enters(
          *member.sequence,
          {.call_id = ++calls_, .call = {spec}, .stream = kUnknownStream, .observed = false});
      facts.Finishes(calls_, 0);
    }
    facts.HasMade(*member.sequence, {communicator.next_position, CallCount::Bound::kAtLeast, true});
  }

  void ChooseQuote(const Printed& member) {
    const Communicator& communicator = *member.communicator;
    const auto& divergence = member.sequence->channel->divergence;
    const uint64_t from_end = divergence ? communicator.next_position - divergence->position : 0;
    if (from_end == 0 || from_end > communicator.calls.size()) return;
    quotes.try_emplace(member.global,
                       QuoteOf(*(communicator.calls.end() - from_end), member.run->file));
  }

  void StateTally(const std::vector<Printed>& members) {
    std::map<uint64_t, Tally::Side> sides;
    for (const Printed& member : members) {
      const Communicator& communicator = *member.communicator;
      Tally::Side& side = sides[communicator.next_position];
      side.calls = communicator.next_position;
      side.ranks.push_back(member.global);
      if (side.members++ == 0 && !communicator.calls.empty())
        side.quote = QuoteOf(communicator.calls.back(), member.run->file);
    }
    const auto is_closed = [](const Printed& member) { return member.communicator->is_closed; };
    if (sides.size() < 2 || std::ranges::all_of(members, is_closed)) return;
    Tally& tally = attempt_.testimony->tallies.emplace_back();
    for (auto& [calls, side] : sides) tally.sides.emplace_back(side).ranks = Sorted(side.ranks);
  }

  const Census& census_;
  std::map<Rank, Facts>& ranks_;
  Attempt& attempt_;
  Model& model_;
  std::map<std::tuple<uint64_t, uint32_t, uint8_t, uint8_t, uint8_t>, Interned<CallSpec>> specs_;
  uint64_t calls_ = 0;
};

void StateUnranked(const Census& census, Attempt& attempt, Model& model) {
  for (const Account& account : census.unranked) {
    if (!HasNews(account)) continue;
    Facts facts(model, IntroductionOf(account, model));
    if (account.waited && !attempt.testimony->has_records) facts.EntersUnplaced(std::nullopt);
    StateStacks(account, facts, model);
    StateEnd(account, facts, model);
    facts.Testifies(attempt, TestimonyOf(account, model));
  }
}

// The log has no year and no zone.
bool IsWithinADay(int64_t stamp, Micros unix_us) {
  constexpr int64_t kDay = int64_t{24} * 3600;
  constexpr int64_t kYear = 365 * kDay;
  const time_t seconds = unix_us / kSecond;
  tm parts{};
  gmtime_r(&seconds, &parts);
  const int64_t apart = std::abs(parts.tm_yday * kDay + seconds % kDay - stamp) % kYear;
  return std::min(apart, kYear - apart) <= 2 * kDay;
}

// The call that it gave up on, or null.
const PendingCall* PendingCallOf(const Process& process, const FailedWait& wait) {
  for (const PendingCall& call : process.pending) {
    const std::string& operation = call.call.spec->signature.operation;
    const bool is_barrier = call.call.spec->IsBarrier();
    if (wait.number && wait.type == FailedWait::Type::kCollective &&
        *wait.number != call.position + 1)
      continue;
    if (wait.signature.operation.empty() || wait.signature.operation == operation || is_barrier)
      return &call;
  }
  return nullptr;
}

}  // namespace

std::vector<std::string> StateJob(const Job& job, const Census& census, const std::string& name,
                                  Model& model) {
  Attempt& attempt = AddAttempt(model, name);
  attempt.testimony = std::make_unique<JobTestimony>(census.testimony);
  attempt.world_size = census.testimony.world_size;
  std::map<Rank, Facts> ranks;
  for (const auto& [rank, account] : census.ranks) {
    ranks.try_emplace(rank, model, IntroductionOf(account, model))
        .first->second.IsRank(name, rank, census.testimony.world_size);
  }
  CallStater calls(census, ranks, attempt, model);
  calls.State(job);
  for (const auto& [rank, account] : census.ranks) {
    Facts& facts = ranks.at(rank);
    if (account.waited && facts.process().members.empty()) facts.EntersUnplaced(std::nullopt);
    StateStacks(account, facts, model);
    facts.WasSoOnce(0, {});
    Testimony said = TestimonyOf(account, model);
    if (account.threads.empty() || !IsVictim(said)) StateEnd(account, facts, model);
    if (calls.quotes.contains(rank)) said.quotes.insert(said.quotes.begin(), calls.quotes[rank]);
    facts.Testifies(attempt, std::move(said));
  }
  StateUnranked(census, attempt, model);

  std::vector<std::string> limitations;
  for (const Run* run : job.runs) {
    model.calls += run->unplaced_calls;
    if (run->unplaced_calls > 0)
      attempt.unchecked_calls[Unchecked::kUnclearGroup] += run->unplaced_calls;
    if (run->is_overfull)
      limitations.push_back(fmt::format(
          "only the first {} processes and communicators of a log are read", kMaxEntries));
  }
  if (calls.has_dropped_calls)
    limitations.emplace_back(
        "of the calls that NCCL printed, only each communicator's last were compared");
  if (census.takes_devices_for_ranks)
    limitations.emplace_back(
        "the log lacks NCCL's set-up, so each rank is taken to have the number of its GPU");
  return limitations;
}

bool IsOfSnapshots(const Job& job, const Census& census, const Attempt& attempt) {
  const Stamp when = job.LastTrouble();
  const Process& first = *attempt.processes.front();
  const Micros taken_us = first.started_unix_us + first.now_us;
  if (census.testimony.world_size > attempt.world_size ||
      (when && taken_us > 0 && !IsWithinADay(*when, taken_us))) {
    return false;
  }
  size_t agreeing = 0;
  for (const auto& [rank, account] : census.ranks) {
    const Process* process = attempt.ProcessOf(rank);
    if (process == nullptr || !account.waited ||
        account.waited->wait.type == FailedWait::Type::kSetUp)
      continue;
    if (PendingCallOf(*process, account.waited->wait) == nullptr) return false;
    ++agreeing;
  }
  return agreeing > 0;
}

void StateBesideSnapshots(const Census& census, Attempt& attempt, Model& model) {
  attempt.testimony = std::make_unique<JobTestimony>(census.testimony);
  attempt.testimony->has_records = true;
  attempt.testimony->world_size = attempt.world_size;
  for (const auto& [rank, account] : census.ranks) {
    const auto known = attempt.by_rank.find(rank);
    const bool has_dump = known != attempt.by_rank.end() && !known->second.empty();
    Facts facts = has_dump ? Facts(model, *known->second.front())
                           : Facts(model, IntroductionOf(account, model));
    if (!has_dump) {
      facts.IsRank(attempt.job, rank, attempt.world_size);
      facts.WasSoOnce(0, {});
    }
    if (account.waited && account.waited->wait.failure == FailedWait::Failure::kTimedOut) {
      if (const PendingCall* call = PendingCallOf(facts.process(), account.waited->wait))
        facts.Fails(call->call_id, facts.process().now_us);
    }
    StateStacks(account, facts, model);
    Testimony said = TestimonyOf(account, model);
    if (!IsVictim(said)) StateEnd(account, facts, model);
    facts.Testifies(attempt, std::move(said));
  }
  StateUnranked(census, attempt, model);
}

}  // namespace lockstep::logs
