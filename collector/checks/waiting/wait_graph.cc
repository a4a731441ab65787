#include "collector/checks/waiting/wait_graph.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "collector/checks/ending/end_reason.h"
#include "collector/checks/waiting/moments.h"

namespace lockstep {
namespace {

using Certainty = WaitGraph::Certainty;
using Node = WaitGraph::Node;

bool MayFinishAlone(const PendingCall& call) {
  const Channel& channel = *call.sequence->channel;
  if (channel.type != Channel::Type::kPair) return !call.call.spec->NeedsEveryMember();
  return channel.group->backend->send_may_finish_alone &&
         call.sequence == &channel.sequences[Channel::kSender];
}

// Nothing has been seen to finish on its stream since the last gap.
bool MayBeBehindLostCall(const Process& process, const PendingCall& call) {
  return process.gaps > 0 && std::ranges::none_of(process.recent, [&](const RecentCall& recent) {
           return recent.sequence->stream == call.stream &&
                  process.FindPending(recent.call_id) == nullptr;
         });
}

class GraphBuilder {
 public:
  GraphBuilder(WaitGraph& graph, const Attempt& attempt, Micros now, Micros min_age)
      : graph_(graph), attempt_(attempt), now_(now), min_age_(min_age) {}

  void Build() {
    waiters_.reserve(attempt_.processes.size());
    for (const Process* process : attempt_.processes) {
      if (ProcessWaits::MayWait(*process, min_age_)) AddWaits(*process);
    }
    after_timeout_ = std::ranges::any_of(graph_.waits, &Wait::HasTimedOut);
    for (Node& node : graph_.nodes) {
      if (node.channel != nullptr) {
        AddCallers(node);
      } else if (node.type == Wait::Type::kJoin) {
        AddJoiners(node);
      } else {
        AddClosers(node);
      }
    }
    LinkLaunches();
  }

 private:
  struct Waiter {
    ProcessWaits own;
    size_t first_wait = 0;
  };

  const Wait& FirstIn(const Node& node) const { return graph_.waits[node.waits.front()]; }

  void AddWaits(const Process& process) {
    const Waiter& waiter =
        waiters_.emplace(&process, Waiter{{process, min_age_, &memory_}, graph_.waits.size()})
            .first->second;
    for (Wait wait : waiter.own.waits()) {
      const Channel* channel = wait.call == nullptr ? nullptr : wait.call->sequence->channel;
      uint64_t position = wait.call == nullptr ? 0 : wait.call->position;
      // A join with one peer is the pair's own node, and a close its host's.
      if (const Rank rank = wait.member->rank; wait.join != nullptr && wait.join->peer)
        position = Mix(std::min(rank, *wait.join->peer) + 1, std::max(rank, *wait.join->peer));
      if (wait.type == Wait::Type::kClose) position = Mix(0, process.host);
      const auto [entry, added] = node_ids_.try_emplace(
          {wait.type, wait.member->group, channel, position}, graph_.nodes.size());
      if (added) graph_.nodes.push_back({wait.type, wait.member->group, channel, position});
      wait.node = entry->second;
      graph_.nodes[wait.node].waits.push_back(graph_.waits.size());
      graph_.waits.push_back(wait);
    }
  }

  // After a timeout, those that it brought down count as where they were.
  bool IsOut(const Process& process) const {
    return process.device_fault || (process.IsGone() && !(after_timeout_ && IsVictim(process)));
  }

  void AddCallers(Node& node) {
    for (const Sequence& sequence : node.channel->sequences) {
      const Member& member = *sequence.member;
      const bool entered = sequence.next > node.position;
      if (member.process == nullptr || !node.channel->IsChecked() ||
          (!entered && !sequence.IsExact())) {
        node.unknown.push_back(&member);
      } else if (entered) {
        AddCaller(node, sequence);
      } else {
        AddLatecomer(node, member, *member.process, &sequence, Certainty::kSure);
      }
    }
    const auto is_unseen = [&](size_t index) {
      const Wait& wait = graph_.waits[index];
      return wait.type == Wait::Type::kCall && !wait.process->WouldSeeFinish(*wait.call);
    };
    node.is_moving |= node.LacksNothing() && std::ranges::all_of(node.waits, is_unseen);
    // With no peer to connect to, a launch can only be waiting for room in its GPU's queue.
    if (node.type != Wait::Type::kLaunch || !node.LacksNothing()) return;
    for (const size_t index : node.waits) {
      const Wait& wait = graph_.waits[index];
      AddEdges(node, *wait.member, *wait.process, Certainty::kPossible, &Wait::IsOnStream);
    }
  }

  // A member that has made the call: is it running it?
  void AddCaller(Node& node, const Sequence& sequence) {
    const Member& member = *sequence.member;
    const Process& process = *member.process;
    const auto waiter = waiters_.find(&process);
    const ProcessWaits::Unfinished* queued =
        waiter == waiters_.end() ? nullptr : waiter->second.own.Find(sequence, node.position);
    const PendingCall* call = queued != nullptr ? queued->call : nullptr;
    if (waiter == waiters_.end()) {
      for (const PendingCall& pending : process.pending) {
        if (pending.sequence == &sequence && pending.position == node.position) call = &pending;
      }
    }
    if (call == nullptr) {
      // After a gap it may as well be unfinished.
      if (!sequence.IsExact() || sequence.unseen_before > node.position)
        return node.unknown.push_back(&member);
      node.finished_on_some |=
          sequence.unobserved_before <= node.position && !process.IsCutOffFromDevice();
    } else if (IsOut(process)) {
      node.gone.push_back(&process);
    } else if (process.IsSilent(now_)) {
      node.unknown.push_back(&member);
    } else if (process.stopped) {
      node.absent.push_back({&member, &process});
    } else if (queued == nullptr ||
               (!process.snapshot && process.now_us - call->entered_us < min_age_)) {
      node.is_moving = true;
    } else if (node.type == Wait::Type::kCall) {
      AddQueued(node, member, *queued);
    }
  }

  void AddQueued(Node& node, const Member& member, const ProcessWaits::Unfinished& queued) {
    const Process& process = *member.process;
    const PendingCall& call = *queued.call;
    const auto is_in_node = [&](const Wait& wait) { return wait.call == &call; };
    if (!queued.ahead().empty()) {
      node.is_moving |= !AddEdges(node, member, process, Certainty::kSure, [&](const Wait& wait) {
        return wait.call != nullptr && std::ranges::count(queued.ahead(), wait.call->launch) > 0;
      });
    } else if (queued.started == false) {
      // A tie to an earlier call cannot be seen through a static CUDA runtime.
      if (!AddEdges(node, member, process, Certainty::kPossible, [&](const Wait& wait) {
            return wait.IsOnStream() && wait.call->launch < call.launch;
          })) {
        if (MayBeBehindLostCall(process, call)) return node.unknown.push_back(&member);
        node.absent.push_back({&member, &process, true});
      }
    } else if (call.stream != 0) {
      node.started += queued.started == true;
      // Its host may still be inside the backend, or its kernel have only just begun.
      const std::span<const Wait> waits = waiters_.at(&process).own.waits();
      const auto own = std::ranges::find_if(waits, is_in_node);
      if (own == waits.end() && member.closed && member.closed->aborted)
        return node.gone.push_back(&process);
      node.is_moving |= own == waits.end();
      AddEdges(node, member, process, Certainty::kPossible, is_in_node);
    }
  }

  void AddJoiners(Node& node) {
    const Wait& first = FirstIn(node);
    const std::optional<Rank> peer = first.join->peer;
    const std::span members(node.group->members);
    for (const Member& member : peer ? members.subspan(*peer, 1) : members) {
      const Process* process = attempt_.ProcessOf(member);
      if (!node.group->IsChecked() || (process == nullptr && attempt_.may_lack_processes)) {
        node.unknown.push_back(&member);
        continue;
      }
      if (process == nullptr) {
        if (attempt_.KnowsGlobalRank(member) || !AddPossibleJoiners(node))
          node.absent.push_back({&member, nullptr});
        continue;
      }
      const auto join = std::ranges::find(process->joins, &member, &PendingJoin::member);
      const bool is_joining =
          join != process->joins.end() && (!join->peer || join->peer == first.member->rank);
      if (peer ? !is_joining : !member.began_joining) {
        AddLatecomer(node, member, *process, nullptr, Certainty::kSure);
      } else if (is_joining && IsOut(*process)) {
        node.gone.push_back(process);
      } else if (is_joining && process->stopped) {
        node.absent.push_back({&member, process});
      } else if (is_joining && process->now_us - join->entered_us < min_age_) {
        node.is_moving = true;
      }
    }
    // It may have formed long ago, without anybody having asked.
    node.is_moving |= node.LacksNothing() && std::ranges::all_of(node.waits, [&](size_t wait) {
                        return graph_.waits[wait].join->nonblocking;
                      });
  }

  // A group that is made straight on a store does not say which process an absent member is. If
  // every process outside it is held up in another such group, it does not matter which.
  bool AddPossibleJoiners(Node& node) {
    if (node.lacks_unnamed_member) return true;
    const auto is_unnamed = [&](const Member& member) { return !attempt_.KnowsGlobalRank(member); };
    const auto lacks_unnamed = [&](const Wait& wait) {
      return wait.type == Wait::Type::kJoin &&
             std::ranges::any_of(wait.member->group->members, is_unnamed);
    };
    std::vector<const Wait*> elsewhere;
    for (const Process* process : attempt_.processes) {
      if (!process->joined() ||
          std::ranges::count(process->members, node.group, &Member::group) > 0)
        continue;
      const auto waiter = waiters_.find(process);
      if (waiter == waiters_.end() || process->IsGone()) return false;
      const std::span<const Wait> waits = waiter->second.own.waits();
      const auto join = std::ranges::find_if(waits, lacks_unnamed);
      if (join == waits.end()) return false;
      elsewhere.push_back(&*join);
    }
    if (elsewhere.size() < node.group->members.size() - node.group->announced) return false;
    for (const Wait* wait : elsewhere)
      AddEdges(node, *wait->member, *wait->process, Certainty::kPossible, lacks_unnamed);
    return node.lacks_unnamed_member = true;
  }

  // Closing waits for the member's own calls and graphs, and in newer NCCL for its host's members.
  void AddClosers(Node& node) {
    bool waits_for_peers = false;
    bool is_orderly = false;
    for (const size_t index : node.waits) {
      const Member& member = *graph_.waits[index].member;
      const Process& process = *member.process;
      const Closing& closing = *member.closed;
      if (IsOut(process) || process.IsGone()) node.gone.push_back(&process);
      waits_for_peers |= closing.waits_for_host_peers;
      is_orderly |= !closing.aborted;
      const bool has_calls =
          !closing.aborted &&
          AddEdges(node, member, process, Certainty::kSure,
                   [&](const Wait& wait) { return wait.IsOnStream() && wait.member == &member; });
      // Freeing its memory waits for the whole device.
      if (!has_calls && !AddEdges(node, member, process, Certainty::kPossible, &Wait::IsOnStream))
        node.has_live_graph |= closing.live_graphs > 0;
    }
    if (!is_orderly) return;
    for (const Member& member : node.group->members) {
      const Process* process = member.process;
      if (process == nullptr || process->host != FirstIn(node).process->host) continue;
      if (!member.closed) {
        AddLatecomer(node, member, *process, nullptr,
                     waits_for_peers ? Certainty::kAssumed : Certainty::kPossible);
      } else if (member.closed->thread && process->now_us - member.closed->entered_us < min_age_) {
        node.is_moving = true;
      }
    }
  }

  // A member that has not made the call: what keeps it?
  void AddLatecomer(Node& node, const Member& member, const Process& process,
                    const Sequence* sequence, Certainty at_best) {
    if (process.IsSilent(now_)) return node.unknown.push_back(&member);
    node.is_moving |= process.routine.is_deferring;
    if (process.routine.is_deferring) return;
    const bool has_left = IsOut(process) || ((member.closed || member.superseded) &&
                                             !(after_timeout_ && IsVictim(process)));
    const bool failed_elsewhere = process.failure_seen_at && waiters_.contains(&process);
    if (has_left && !failed_elsewhere) return node.gone.push_back(&process);

    // Only a thread that uses the group would make the call. A blocked metrics thread keeps nobody.
    const ThreadSet threads = member.threads != 0 ? member.threads : process.threads;
    const Certainty by_thread = !std::has_single_bit(threads) ? Certainty::kPossible
                                : member.threads != 0         ? Certainty::kSure
                                                              : Certainty::kUnlessBrief;
    // What is launched later on a stream or a communicator does not hold up a host.
    const bool needs_kernel = node.type == Wait::Type::kCall && node.channel != nullptr &&
                              node.channel->type != Channel::Type::kControl;
    const auto add = [&](Certainty certainty, auto holds_up) {
      return AddEdges(node, member, process, std::max(certainty, at_best), holds_up);
    };
    const bool is_held =
        add(by_thread,
            [&](const Wait& wait) {
              return ((wait.blocks | wait.perhaps_blocks) & threads) != 0 || wait.failed;
            }) ||
        (needs_kernel &&
         (add(Certainty::kSure,
              [&](const Wait& wait) { return wait.IsOnStream() && wait.member == &member; }) ||
          add(Certainty::kLikely,
              [&](const Wait& wait) {
                return wait.IsOnStream() && wait.call->stream == sequence->stream;
              }))) ||
        // Its host may be in a synchronisation that cannot be seen.
        add(Certainty::kPossible, &Wait::IsOnStream);
    if (is_held) return;
    if (has_left) return node.gone.push_back(&process);
    // It may be waiting in a call that was lost.
    if (process.gaps > 0 && process.recent.empty()) return node.unknown.push_back(&member);
    if (!graph_.stale.contains(&process)) return node.absent.push_back({&member, &process});
    node.is_moving = true;
  }

  template <typename Predicate>
  bool AddEdges(Node& node, const Member& member, const Process& process, Certainty certainty,
                Predicate holds_up) {
    const auto waiter = waiters_.find(&process);
    if (waiter == waiters_.end()) return false;
    if (const Wait& own = FirstIn(node);
        own.call != nullptr && own.process != &process && MayFinishAlone(*own.call)) {
      // Its age says nothing before its GPU has got to it.
      const auto* queued = waiters_.at(own.process).own.Find(*own.call->sequence, node.position);
      const bool is_reached = own.type == Wait::Type::kLaunch || queued->started != false;
      certainty = std::max(certainty, is_reached ? Certainty::kUnlessBrief : Certainty::kPossible);
    }
    // A snapshot says neither what blocks nor which stream a call is on.
    if (process.snapshot) certainty = std::max(certainty, Certainty::kAssumed);
    const size_t before = node.edges.size();
    const size_t first = waiter->second.first_wait;
    for (size_t index = first; index < first + waiter->second.own.waits().size(); ++index) {
      const Wait& wait = graph_.waits[index];
      if (std::invoke(holds_up, wait) && &graph_.nodes[wait.node] != &node)
        node.edges.push_back({wait.node, &member, index, certainty});
    }
    return node.edges.size() > before;
  }

  // The calls of one launch end together, so one that lacks nothing waits for those that do.
  void LinkLaunches() {
    std::map<std::pair<const Process*, uint64_t>, std::vector<size_t>> launches;
    for (size_t index = 0; index < graph_.waits.size(); ++index) {
      const Wait& wait = graph_.waits[index];
      const auto is_its = [&](size_t other) {
        return other < graph_.waits.size() && graph_.waits[other].process == wait.process;
      };
      if (wait.call != nullptr && wait.call->stream != 0 &&
          (is_its(index - 1) || is_its(index + 1)))
        launches[{wait.process, wait.call->launch}].push_back(index);
    }
    std::vector<size_t> lacking;
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      if (!graph_.nodes[node].LacksNothing() || graph_.nodes[node].is_moving)
        lacking.push_back(node);
    }
    for (size_t next = 0; next < lacking.size() && !launches.empty(); ++next) {
      for (const size_t index : graph_.nodes[lacking[next]].waits) {
        const Wait& wait = graph_.waits[index];
        const auto launch = launches.extract({wait.process, wait.call ? wait.call->launch : 0});
        if (launch.empty()) continue;
        for (const size_t sibling : launch.mapped()) {
          Node& node = graph_.nodes[graph_.waits[sibling].node];
          if (!node.LacksNothing() || node.is_moving) continue;
          node.edges.push_back({wait.node, wait.member, index, Certainty::kPossible});
          lacking.push_back(graph_.waits[sibling].node);
        }
      }
    }
  }

  WaitGraph& graph_;
  const Attempt& attempt_;
  const Micros now_;
  const Micros min_age_;
  bool after_timeout_ = false;
  // In a large job that hangs, allocating for each rank would take most of the time.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Process*, Waiter> waiters_{&memory_};
  std::map<std::tuple<Wait::Type, const Group*, const Channel*, uint64_t>, size_t> node_ids_;
};

}  // namespace

WaitGraph::WaitGraph(const Attempt& attempt, Micros now, Micros min_age) {
  if (attempt.has_snapshots) stale = FindStaleSnapshots(attempt);
  GraphBuilder(*this, attempt, now, min_age).Build();
  if (attempt.has_snapshots) CutOffWhatIsOver(*this);
  behind.resize(nodes.size());
  for (size_t from = 0; from < nodes.size(); ++from) {
    for (const Edge& edge : nodes[from].edges) behind[edge.node].push_back(from);
  }
}

const Wait& WaitGraph::LongestIn(size_t node) const {
  return waits[*std::ranges::max_element(nodes[node].waits, {},
                                         [&](size_t wait) { return waits[wait].age; })];
}

Ranks WaitGraph::RanksIn(size_t node) const {
  Ranks ranks;
  for (const size_t wait : nodes[node].waits) ranks.push_back(waits[wait].member->global);
  return Sorted(std::move(ranks));
}

std::vector<size_t> WaitGraph::WithAllBehind(std::vector<size_t> found) const {
  std::vector<bool> taken(nodes.size());
  for (const size_t node : found) taken[node] = true;
  for (size_t next = 0; next < found.size(); ++next) {
    for (const size_t other : behind[found[next]]) {
      if (!taken[other]) found.push_back(other);
      taken[other] = true;
    }
  }
  return found;
}

}  // namespace lockstep
