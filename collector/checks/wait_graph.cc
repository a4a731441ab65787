#include "collector/checks/wait_graph.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "collector/model/roster.h"

namespace lockstep {
namespace {

using Certainty = WaitGraph::Certainty;
using Meeting = WaitGraph::Meeting;
using Wait = WaitGraph::Wait;

// Rooted collectives and NCCL's small sends need not wait for every member.
bool MayFinishAlone(const PendingCall& call) {
  const Signature& signature = call.call.spec->signature;
  return signature.root || (call.stream != 0 && signature.operation == "send");
}

class Builder {
 public:
  Builder(WaitGraph& graph, const Attempt& attempt, Micros now, Micros min_age)
      : graph_(graph), attempt_(attempt), now_(now), min_age_(min_age) {}

  void Build() {
    for (Process* process : attempt_.processes) {
      if (!process->stopped && (!process->pending.empty() || !process->joins.empty()))
        AddWaits(*process);
    }
    for (Meeting& meeting : graph_.meetings) {
      if (meeting.channel != nullptr) {
        for (const Track& track : meeting.channel->tracks) AddMember(meeting, track);
      } else {
        AddJoiners(meeting);
      }
    }
  }

 private:
  struct Waiter {
    std::vector<size_t> waits;
    // For each unfinished call, the launch that must finish first: its own, if it can run now.
    std::map<std::pair<const Track*, uint64_t>, std::pair<const PendingCall*, uint64_t>> calls;
  };

  void AddWaits(Process& process) {
    if (process.joins.empty() && process.now_us - process.pending.front().entered_us < min_age_)
      return;
    Waiter& waiter = waiters_[&process];
    for (const PendingJoin& join : process.joins) {
      const Micros since = std::max(join.entered_us, process.resumed_us);
      AddWait(waiter, {.process = &process,
                       .seat = join.seat,
                       .join = &join,
                       .age = join.failed_us.value_or(process.now_us) - since,
                       .blocks = ThreadBit(join.thread),
                       .failed = join.failed_us.has_value()});
    }
    // A stream runs its launches in order, and so does a communicator, whatever their streams.
    std::unordered_map<uint32_t, uint64_t> stream_heads;
    std::unordered_map<const Seat*, uint64_t> seat_heads;
    for (const PendingCall& call : process.pending) {
      const Seat& seat = *call.track->seat;
      if (!process.WouldSeeFinish(call) && call.position < call.track->channel->settled) continue;
      uint64_t head = call.launch;
      if (call.stream != 0) {
        if (seat_heads.contains(&seat)) head = seat_heads[&seat];
        head = stream_heads.try_emplace(call.stream, head).first->second;
        seat_heads.try_emplace(&seat, head);
      }
      waiter.calls[{call.track, call.position}] = {&call, head};
      const bool heads_stream = call.stream != 0 && head == call.launch;
      if (!heads_stream && call.blocks == 0 && !call.failed_us) continue;
      const Micros lag =
          call.stream != 0 && !process.IsCutOffFromDevice() ? process.completion_lag_us : 0;
      const Micros since = std::max({call.entered_us, seat.progress_us, process.resumed_us});
      AddWait(waiter, {.process = &process,
                       .seat = &seat,
                       .call = &call,
                       .age = call.failed_us.value_or(process.now_us - lag) - since,
                       .blocks = call.blocks,
                       .failed = call.failed_us.has_value()});
    }
  }

  void AddWait(Waiter& waiter, Wait wait) {
    if (wait.age < min_age_) return;
    const Channel* channel = wait.call == nullptr ? nullptr : wait.call->track->channel;
    // A join with one peer is the pair's own meeting.
    const uint64_t position = wait.call != nullptr ? wait.call->position
                              : wait.join->peer
                                  ? Mix(std::min(wait.seat->rank, *wait.join->peer) + 1,
                                        std::max(wait.seat->rank, *wait.join->peer))
                                  : 0;
    const auto [entry, added] =
        meeting_ids_.try_emplace({wait.seat->group, channel, position}, graph_.meetings.size());
    if (added) graph_.meetings.push_back({wait.seat->group, channel, position});
    wait.meeting = entry->second;
    graph_.meetings[wait.meeting].waits.push_back(graph_.waits.size());
    waiter.waits.push_back(graph_.waits.size());
    graph_.waits.push_back(wait);
  }

  void AddMember(Meeting& meeting, const Track& track) {
    const Seat& seat = *track.seat;
    Process* process = seat.process;
    const bool entered = track.next > meeting.position;
    if (process == nullptr || !meeting.channel->IsChecked() || (!entered && !track.IsKnown())) {
      return meeting.unknown.push_back(&seat);
    }
    if (!entered) return AddLatecomer(meeting, seat, *process, &track);

    const auto [call, head] = FindUnfinished(*process, track, meeting.position);
    if (call == nullptr) {
      // After a gap it may as well be unfinished.
      if (!track.IsKnown() || track.unseen_before > meeting.position)
        return meeting.unknown.push_back(&seat);
      meeting.finished_on_some |=
          track.unobserved_before <= meeting.position && !process->IsCutOffFromDevice();
    } else if (process->IsGone()) {
      meeting.gone.push_back(process);
    } else if (process->IsSilent(now_)) {
      meeting.unknown.push_back(&seat);
    } else if (process->stopped) {
      meeting.absent.push_back({&seat, process});
    } else if (head != call->launch) {
      const uint64_t ahead = head;
      if (!AddEdges(meeting, seat, *process, Certainty::kSure, [&](const Wait& wait) {
            return wait.call != nullptr && wait.call->launch == ahead;
          })) {
        meeting.has_newcomer = true;
      }
    } else if (process->now_us - call->entered_us < min_age_) {
      meeting.has_newcomer = true;
    }
  }

  std::pair<const PendingCall*, uint64_t> FindUnfinished(const Process& process, const Track& track,
                                                         uint64_t position) const {
    if (const auto waiter = waiters_.find(&process); waiter != waiters_.end()) {
      const auto found = waiter->second.calls.find({&track, position});
      if (found != waiter->second.calls.end()) return found->second;
    } else {
      for (const PendingCall& call : process.pending) {
        if (call.track == &track && call.position == position) return {&call, call.launch};
      }
    }
    return {nullptr, 0};
  }

  void AddJoiners(Meeting& meeting) {
    const Wait& first = graph_.waits[meeting.waits.front()];
    const std::optional<Rank> peer = first.join->peer;
    const std::span seats(meeting.group->seats);
    for (const Seat& seat : peer ? seats.subspan(*peer, 1) : seats) {
      Process* process = HolderOf(attempt_, seat);
      const auto join = process == nullptr
                            ? std::vector<PendingJoin>::iterator{}
                            : std::ranges::find(process->joins, &seat, &PendingJoin::seat);
      const bool is_joining = process != nullptr && join != process->joins.end() &&
                              (!join->peer || join->peer == first.seat->rank);
      if (!meeting.group->IsChecked() || (process == nullptr && attempt_.may_lack_processes)) {
        meeting.unknown.push_back(&seat);
      } else if (process == nullptr) {
        meeting.absent.push_back({&seat, nullptr});
      } else if (peer ? !is_joining : !seat.began_joining) {
        AddLatecomer(meeting, seat, *process, nullptr);
      } else if (is_joining && process->IsGone()) {
        meeting.gone.push_back(process);
      } else if (is_joining && process->stopped) {
        meeting.absent.push_back({&seat, process});
      } else if (is_joining && process->now_us - join->entered_us < min_age_) {
        meeting.has_newcomer = true;
      }
    }
  }

  // A member that has not made the call: what keeps it?
  void AddLatecomer(Meeting& meeting, const Seat& seat, Process& process, const Track* track) {
    if (process.IsSilent(now_)) return meeting.unknown.push_back(&seat);
    const bool timed_out_elsewhere = process.failure_seen_at && waiters_.contains(&process);
    if ((process.IsGone() || seat.closed) && !timed_out_elsewhere)
      return meeting.gone.push_back(&process);

    // Only a thread that uses the group would make the call. A blocked metrics thread keeps nobody.
    const ThreadSet threads = seat.threads != 0 ? seat.threads : process.threads;
    const Certainty by_thread = !std::has_single_bit(threads) ? Certainty::kPossible
                                : seat.threads != 0           ? Certainty::kSure
                                                              : Certainty::kLikely;
    const auto is_on_stream = [](const Wait& wait) {
      return wait.call != nullptr && wait.call->stream != 0;
    };
    const bool held =
        AddEdges(meeting, seat, process, by_thread,
                 [&](const Wait& wait) { return (wait.blocks & threads) != 0 || wait.failed; }) ||
        AddEdges(meeting, seat, process, Certainty::kSure,
                 [&](const Wait& wait) {
                   return is_on_stream(wait) && wait.seat == &seat && meeting.channel != nullptr &&
                          meeting.channel->type != Channel::Type::kControl;
                 }) ||
        AddEdges(meeting, seat, process, Certainty::kLikely,
                 [&](const Wait& wait) {
                   return is_on_stream(wait) && track != nullptr &&
                          wait.call->stream == track->stream;
                 }) ||
        // Its host may be in a synchronisation, which cannot be seen.
        AddEdges(meeting, seat, process, Certainty::kPossible, is_on_stream);
    if (held) return;
    if (process.IsGone() || seat.closed) return meeting.gone.push_back(&process);
    // It may be waiting in a call that was lost.
    if (process.gaps > 0 && process.recent.empty()) return meeting.unknown.push_back(&seat);
    meeting.absent.push_back({&seat, &process});
  }

  template <typename Predicate>
  bool AddEdges(Meeting& meeting, const Seat& member, const Process& process, Certainty certainty,
                Predicate holds_up) {
    const auto waiter = waiters_.find(&process);
    if (waiter == waiters_.end()) return false;
    const PendingCall* call = graph_.waits[meeting.waits.front()].call;
    if (call != nullptr && MayFinishAlone(*call))
      certainty = std::max(certainty, Certainty::kLikely);
    const size_t before = meeting.edges.size();
    for (const size_t index : waiter->second.waits) {
      const Wait& wait = graph_.waits[index];
      if (holds_up(wait) && &graph_.meetings[wait.meeting] != &meeting) {
        meeting.edges.push_back({wait.meeting, &member, index, certainty});
      }
    }
    return meeting.edges.size() > before;
  }

  WaitGraph& graph_;
  const Attempt& attempt_;
  const Micros now_;
  const Micros min_age_;
  std::unordered_map<const Process*, Waiter> waiters_;
  std::map<std::tuple<const Group*, const Channel*, uint64_t>, size_t> meeting_ids_;
};

}  // namespace

const Wait& WaitGraph::LongestIn(size_t meeting) const {
  return waits[*std::ranges::max_element(meetings[meeting].waits, {},
                                         [&](size_t wait) { return waits[wait].age; })];
}

WaitGraph::WaitGraph(const Attempt& attempt, Micros now, Micros min_age) {
  Builder(*this, attempt, now, min_age).Build();
}

}  // namespace lockstep
