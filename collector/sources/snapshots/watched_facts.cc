#include "collector/sources/snapshots/watched_facts.h"

#include <set>

#include "collector/model/observation.h"
#include "collector/model/wait_frames.h"
#include "collector/sources/dumps/rank_facts.h"
#include "collector/sources/records/stream_reader.h"
#include "collector/sources/snapshots/late_completions.h"
#include "collector/sources/snapshots/recorded_calls.h"

namespace lockstep::snapshots {
namespace {

using WatchedGroup = pb::WatchedProcess::Group;
using WatchedThread = pb::WatchedProcess::Thread;

// The calls go the way of any dump. This adds what else was seen of each process.
class Onlooker final : public dumps::Witness {
 public:
  Onlooker(const WatchedJob& job, Model& model) : job_(job), model_(model) {
    FindUnsettledGroups();
  }

  void Introduce(Rank rank, Facts::Introduction& introduction) const override {
    introduction.host = job_.ranks.at(rank).snapshot->host();
    introduction.pid = job_.ranks.at(rank).process->pid();
  }

  void Testify(Rank rank, Facts& facts) const override {
    const auto& [snapshot, process] = job_.ranks.at(rank);
    std::vector<ThreadStack> threads;
    for (const WatchedThread& thread : process->threads()) threads.push_back(StackOf(thread));
    const ThreadStack* leading = LeadingThread(threads);
    const size_t index = leading == nullptr ? 0 : leading - threads.data();

    auto watch = std::make_shared<Observation>(Observe(*snapshot, *process, index));
    if (rank == job_.ranks.begin()->first) watch->unseen_hosts = job_.unseen_hosts;
    for (const WatchedGroup& group : process->groups())
      StateGroup(group, rank, threads, facts.process().now_us - watch->length, facts);
    ReleaseThreads(threads, index, facts);
    if (leading != nullptr && watch->motion == Motion::kStill) HoldThread(*leading, index, facts);
    for (size_t i = 0; i < threads.size(); ++i) threads[i].main = i == index;
    facts.HasStacks(std::move(threads));
    facts.IsStopped(process->stopped(), 0);
    facts.CallsItsJob({snapshot->script(), snapshot->scheduler_id()});
    for (const pb::Unseen& unseen : snapshot->unseen()) facts.SetsUpUnseen(unseen.library());
    facts.WasWatched(std::move(watch));
  }

 private:
  // Those that some rank is setting up, or that ranks know with different members.
  void FindUnsettledGroups() {
    std::map<std::string, const WatchedGroup*> first;
    for (const auto& [rank, seen] : job_.ranks) {
      for (const WatchedGroup& group : seen.process->groups()) {
        const WatchedGroup& other = *first.try_emplace(group.name(), &group).first->second;
        if (group.has_joining_thread() || !std::ranges::equal(group.members(), other.members()))
          unsettled_.insert(group.name());
      }
    }
  }

  ThreadStack StackOf(const WatchedThread& thread) const {
    return {thread.main(), thread.activity(), StackFrom(model_, thread.stack())};
  }

  Observation Observe(const pb::Snapshot& snapshot, const pb::WatchedProcess& process,
                      size_t leading) const {
    Observation watch{.length = static_cast<Micros>(snapshot.watched_us()),
                      .has_ended = process.has_ended(),
                      .shows_all_calls = !process.calls().entries().empty(),
                      .has_one_group = process.groups_size() == 1,
                      .launched = process.launched()};
    if (process.threads().empty()) return watch;
    const WatchedThread& thread = process.threads(static_cast<int>(leading));
    if (thread.motion() != WatchedThread::STILL)
      watch.motion = thread.motion() == WatchedThread::MOVES ? Motion::kMoves : Motion::kAdvances;
    for (const pb::RecordedCalls::Entry& entry : process.calls().entries()) {
      if (entry.created_us() + snapshot.watched_us() <= process.read_at_us()) continue;
      ++watch.calls;
      if (process.calls().kinds(static_cast<int>(entry.kind())).thread_id() == thread.handle())
        watch.motion = Motion::kAdvances;
    }
    if (thread.has_handling()) {
      watch.handling = {.type = thread.handling().type(),
                        .stack = StackFrom(model_, thread.handling().stack())};
    }
    for (const pb::WatchedProcess::Child& child : process.children())
      watch.children.push_back({child.pid(), StackOf(child.thread())});
    for (const pb::WatchedProcess::Launches& launches : process.launches())
      watch.launches[launches.communicator()] = launches.collectives();
    return watch;
  }

  // PyTorch's groups meet by name, so that is their key.
  void StateGroup(const WatchedGroup& group, Rank rank, const std::vector<ThreadStack>& threads,
                  Micros since_us, Facts& facts) const {
    if (!unsettled_.contains(group.name())) return;
    const Ranks members(group.members().begin(), group.members().end());
    const bool is_world = members.empty();
    const auto own = static_cast<Rank>(std::ranges::find(members, rank) - members.begin());
    const auto is_pending_in_it = [&](const PendingCall& call) {
      return call.sequence->member->group->name == group.name();
    };
    const bool is_in_use = std::ranges::any_of(facts.process().pending, is_pending_in_it);
    Member* member = facts.Announces(
        {.backend = is_world                                            ? &backends::kRendezvous
                    : group.backend().find("nccl") != std::string::npos ? &backends::kTorchNccl
                                                                        : &backends::kGloo,
         .key = {Mix(0, group.name()), 0},
         .name = group.name(),
         .rank = is_world ? rank : own,
         .size = is_world ? (group.size() != 0 ? group.size() : job_.world_size) : group.size(),
         .whole_world = is_world,
         .members = members},
        {}, is_world || is_in_use || group.backend().find("gloo") != std::string::npos);
    if (member == nullptr || !group.has_joining_thread()) return;
    facts.BeginsJoin({.member = member,
                      .thread = group.joining_thread(),
                      .stack = threads[group.joining_thread()].stack,
                      .entered_us = since_us});
  }

  // A dump cannot say whether a thread waits for its unfinished call, but a stack can. A receive on
  // a thread of its own may rightly wait for ever.
  static void ReleaseThreads(const std::vector<ThreadStack>& threads, size_t leading,
                             Facts& facts) {
    for (size_t index = 0; index < std::min(threads.size(), 8 * sizeof(ThreadSet)); ++index) {
      const bool is_apart = StanceOf(threads[index]).type == Stance::Type::kApart;
      for (const PendingCall& call : facts.process().pending) {
        const bool is_listener = index != leading && call.call.spec->signature.operation == "recv";
        if ((call.perhaps_blocks & ThreadBit(index)) != 0 && (is_apart || is_listener))
          facts.Blocks(call.call_id, index, Blocking::kNoLonger);
      }
    }
  }

  // No recorder shows a host's wait for its GPU. A thread that stands still beside an unfinished
  // kernel, and is plainly in nothing else, waits for that.
  static void HoldThread(const ThreadStack& thread, size_t index, Facts& facts) {
    const auto& pending = facts.process().pending;
    const auto holds = [&](const PendingCall& call) {
      return (call.perhaps_blocks & ThreadBit(index)) != 0;
    };
    const auto oldest =
        std::ranges::find_if(pending, [](const PendingCall& call) { return call.stream != 0; });
    if (oldest != pending.end() && StanceOf(thread).type != Stance::Type::kApart &&
        std::ranges::none_of(pending, holds)) {
      facts.Blocks(oldest->call_id, index, Blocking::kPerhaps);
    }
  }

  const WatchedJob& job_;
  Model& model_;
  std::set<std::string> unsettled_;
};

bool IsDestroying(const pb::WatchedProcess& process) {
  return std::ranges::any_of(process.threads(), [](const WatchedThread& thread) {
    return std::ranges::count(thread.stack().frames(), "destroy_process_group",
                              &pb::Frame::function) > 0;
  });
}

}  // namespace

void StateFacts(const WatchedJob& job, Model& model) {
  const bool has_calls = std::ranges::any_of(
      job.ranks, [](const auto& entry) { return entry.second.process->has_calls(); });
  dumps::Catalogue catalogue;
  std::deque<dumps::DumpFile> files;
  std::map<Rank, dumps::Dump*> by_rank;
  std::set<Rank> destroying;
  dumps::Job dumps{.first_us = job.taken_at_us};
  for (const auto& [rank, seen] : job.ranks) {
    dumps::Dump& dump = files.emplace_back().dump = DumpOf(*seen.process, catalogue, model);
    dump.cut_off &= has_calls;  // Where no rank shows any, none are lost.
    dump.least_world_size = job.world_size;
    dump.last_us = std::max<Micros>(dump.last_us, seen.process->read_at_us());
    if (dump.entries.empty())
      dump.first_us = dump.last_us - static_cast<Micros>(seen.snapshot->watched_us());
    dumps.files[rank] = &files.back();
    by_rank[rank] = &dump;
    if (IsDestroying(*seen.process)) destroying.insert(rank);
  }
  AddLateCompletions(by_rank, destroying, catalogue);
  const Onlooker onlooker(job, model);
  Progress progress("checking snapshots", files.size());
  dumps::StateFacts(dumps, job.name, dumps::Layout(dumps, catalogue), catalogue, model, progress,
                    &onlooker);
}

}  // namespace lockstep::snapshots
