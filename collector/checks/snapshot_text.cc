#include "collector/checks/snapshot_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/advice.h"
#include "collector/checks/describe.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

using Meeting = WaitGraph::Meeting;

constexpr size_t kMaxLastCalls = 4;

std::string NamePlace(const CallSpec& spec, const Track& track) {
  return spec.site->cited() != nullptr
             ? NameCallAt(spec, track)
             : fmt::format("{} on {}", NameCall(spec, track), NameGroup(*track.channel->group));
}

Ranks RanksIn(const WaitGraph& graph, const Meeting& meeting) {
  Ranks ranks;
  for (const size_t wait : meeting.waits) ranks.push_back(graph.waits[wait].seat->global);
  return Sorted(std::move(ranks));
}

Ranks Unseen(const Meeting& meeting) {
  Ranks ranks;
  for (const Seat* seat : meeting.unknown) {
    if (!meeting.channel->IsChecked() || seat->process == nullptr || seat->process->gaps > 0) {
      ranks.push_back(seat->global);
    }
  }
  return Sorted(std::move(ranks));
}

// The culprits among those that the meeting lacks, or else all of those.
Ranks WaitedFor(const Meeting& meeting, const Ranks& culprits) {
  Ranks ranks = Unseen(meeting);
  for (const WaitGraph::Edge& edge : meeting.edges) ranks.push_back(edge.member->global);
  for (const WaitGraph::Absentee& absentee : meeting.absent) ranks.push_back(absentee.seat->global);
  ranks = Sorted(std::move(ranks));
  Ranks blamed;
  std::ranges::set_intersection(ranks, culprits, std::back_inserter(blamed));
  return blamed.empty() ? ranks : blamed;
}

void AddLastCalls(Finding& finding, const std::vector<const Process*>& processes) {
  for (const Process* process : processes) {
    if (process->recent.empty() || finding.details.size() == kMaxLastCalls) continue;
    const RecentCall& last = process->recent.back();
    finding.details.push_back(fmt::format("The last call of rank {} was the {}.", *process->rank,
                                          NamePlace(*last.spec, *last.track)));
    Cite(finding, {*process->rank}, Stack{last.spec->site});
  }
}

}  // namespace

Finding TellHoldup(const WaitGraph& graph, const Holdup& holdup) {
  Finding finding{.kind = Kind::kStalled};
  for (const Process* process : holdup.culprits) finding.culprits.push_back(*process->rank);
  finding.culprits = Sorted(std::move(finding.culprits));
  for (const size_t index : holdup.meetings) {
    const Meeting& meeting = graph.meetings[index];
    const PendingCall& call = *graph.waits[meeting.waits.front()].call;
    const Ranks ranks = RanksIn(graph, meeting);
    std::ranges::set_difference(ranks, finding.culprits, std::back_inserter(finding.waiting));
    WaitStep step{ranks, NameCall(*call.call.spec, *call.track),
                  call.call.spec->site->cited() != nullptr ? Where(call.call) : "-",
                  NameGroup(*meeting.group), WaitedFor(meeting, finding.culprits)};
    if (finding.waits.size() == kMaxWaitSteps ||
        std::ranges::count(finding.waits, ranks, &WaitStep::ranks) > 0)
      continue;
    finding.waits.push_back(std::move(step));
    Cite(finding, ranks, call.call);
  }
  if (finding.waits.size() == 1) finding.waits.clear();  // The summary says it.
  finding.waiting = Sorted(std::move(finding.waiting));

  const Meeting& first = graph.meetings[holdup.meetings.front()];
  const WaitGraph::Wait& wait = graph.waits[first.waits.front()];
  const Ranks waiters = RanksIn(graph, first);
  const std::string place = NamePlace(*wait.call->call.spec, *wait.call->track);
  const std::string waiting =
      fmt::format("{} {} in the {}", NameRanks(waiters), Agree(waiters, "waits", "wait"), place);
  const Ranks& culprits = finding.culprits;
  finding.began_at = wait.process->started_unix_us + wait.call->entered_us;
  switch (holdup.type) {
    case Holdup::Type::kAbsent:
      finding.summary = fmt::format("{} {} not arrived, and {}", NameRanks(culprits),
                                    Agree(culprits, "has", "have"), waiting);
      AddLastCalls(finding, holdup.culprits);
      finding.advice = advice::kAbsentFromDump;
      break;
    case Holdup::Type::kDevice:
      finding.kind = Kind::kTransport;
      finding.summary =
          fmt::format("{} {} not finished calls that {} peers have, {} the {}", NameRanks(culprits),
                      Agree(culprits, "has", "have"), Agree(culprits, "its", "their"),
                      waiters == culprits ? "from" : "such as", place);
      finding.advice = advice::kDevice;
      break;
    case Holdup::Type::kUnseen:
      finding.summary =
          first.channel->IsChecked()
              ? fmt::format("{}, and no dump shows where {} {}", waiting, NameRanks(Unseen(first)),
                            Agree(Unseen(first), "is", "are"))
              : waiting + ", and the calls there cannot be paired to say for whom";
      if (first.channel->IsChecked()) finding.advice = advice::kNoDump;
      break;
    case Holdup::Type::kUnfinished:
      finding.kind = Kind::kTransport;
      finding.summary = fmt::format("every member entered the {}, and it had not finished", place);
      finding.advice = advice::kTransport;
      break;
  }
  if (first.channel->type == Channel::Type::kCollective && first.channel->IsChecked()) {
    finding.details.insert(
        finding.details.begin(),
        fmt::format("This is call {} of {}.", first.position + 1, NameGroupInFull(*first.group)));
  }
  return finding;
}

Finding TellLastCall(const Track& leader, const std::vector<const Track*>& behind) {
  Finding finding{.kind = Kind::kStalled, .advice = std::string(advice::kAbsentFromDump)};
  std::vector<const Process*> processes;
  for (const Track* track : behind) {
    finding.culprits.push_back(track->seat->global);
    processes.push_back(track->seat->process);
  }
  for (const Track& track : leader.channel->tracks) {
    if (track.next == leader.next) finding.waiting.push_back(track.seat->global);
  }
  finding.culprits = Sorted(std::move(finding.culprits));
  finding.waiting = Sorted(std::move(finding.waiting));
  const Call& call = *leader.At(leader.next - 1);
  finding.summary = fmt::format("{} {} not made the {}, which is the last call of {}",
                                NameRanks(finding.culprits), Agree(finding.culprits, "has", "have"),
                                NamePlace(*call.spec, leader), NameRanks(finding.waiting));
  Cite(finding, finding.waiting, call);
  AddLastCalls(finding, processes);
  finding.details.emplace_back(
      "Either the call failed, which these dumps do not tell from finishing, or the dumps were "
      "taken at different moments.");
  return finding;
}

}  // namespace lockstep
