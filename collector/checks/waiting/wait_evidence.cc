#include "collector/checks/waiting/wait_evidence.h"

#include <algorithm>

#include "collector/checks/waiting/cycle_blame.h"
#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

constexpr size_t kMaxLocated = 256;

// What a forgotten `group=` looks like: a whole subgroup goes on, in the same function, to a call
// on the default group that it has never made before.
std::optional<GroupRef> FindLeftGroup(const CycleBlame& blame) {
  const Group& left = *blame.usual->sequence->channel->group;
  const Member& member = *blame.made->sequence->member;
  const Site& site = *blame.made->spec->site;
  const Frame* before = blame.usual->spec->site->cited();
  Ranks members;
  for (const Member& each : left.members) members.push_back(each.global);
  const auto was_made = [&](const RecentCall& call) {
    return call.call_id < blame.made->call_id && call.spec->site->path == site.path;
  };
  if (member.group->name != kDefaultGroupName || members.size() >= member.group->members.size() ||
      Sorted(std::move(members)) != blame.ranks || before == nullptr || site.cited() == nullptr ||
      before->function != site.cited()->function ||
      std::ranges::any_of(member.process->recent, was_made)) {
    return std::nullopt;
  }
  return GroupRef(left);
}

// A key that is not unique comes from the store's address and prefixes.
bool AreOneGroupInTwoStores(const WaitGraph::Node& a, const WaitGraph::Node& b) {
  const Group& first = *a.group;
  const Group& second = *b.group;
  return a.type == Wait::Type::kJoin && b.type == Wait::Type::kJoin &&
         first.name == kDefaultGroupName && second.name == kDefaultGroupName &&
         first.backend == second.backend && !first.backend->key_is_unique &&
         first.key.first != second.key.first;
}

class EvidenceGatherer {
 public:
  EvidenceGatherer(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause)
      : attempt_(attempt), graph_(graph), cause_(cause), root_(graph.nodes[cause.nodes.front()]) {}

  Diagnosis Gather(Severity severity, Grounds grounds) {
    for (const Member* member : CulpritsOf(graph_, cause_)) {
      if (attempt_.KnowsGlobalRank(*member)) culprits_.push_back(member->global);
    }
    evidence_.first = RefTo(cause_.nodes.front());
    const Kind kind = DescribeCause();
    culprits_ = Sorted(std::move(culprits_));
    for (const size_t node : cause_.held_up) {
      if (cause_.type == WaitCause::Type::kCycle || evidence_.chain.size() == kMaxWaitsInChain)
        break;
      evidence_.chain.push_back(RefTo(node));
    }
    const bool is_error = severity == Severity::kError;
    Diagnosis diagnosis(kind, severity, grounds, is_error ? Layer::kEvents : Layer::kAdvice,
                        std::move(evidence_));
    for (const size_t node : cause_.held_up) {
      for (const size_t wait : graph_.nodes[node].waits) {
        diagnosis.waiting.push_back(graph_.waits[wait].member->global);
        if (is_error) diagnosis.explains.processes.push_back(graph_.waits[wait].process->id);
      }
      if (is_error) AddAwaited(graph_.nodes[node], diagnosis.explains);
    }
    diagnosis.waiting = Without(Sorted(std::move(diagnosis.waiting)), culprits_);
    for (const size_t index : cause_.nodes) {
      const WaitGraph::Node& node = graph_.nodes[index];
      AddAwaited(node, diagnosis.concerns);
      diagnosis.concerns.groups.push_back(node.group->serial);
      if (node.channel != nullptr)
        diagnosis.concerns.positions.emplace_back(node.channel->id, node.position);
      // A close that hangs is the tail of whatever else went wrong with its rank.
      if (!is_error || node.type == Wait::Type::kClose)
        diagnosis.concerns.processes.push_back(graph_.LongestIn(index).process->id);
    }
    if (culprits_.empty())
      diagnosis.merges_as =
          Mix(static_cast<uint64_t>(cause_.type), graph_.FirstIn(cause_.nodes.front()).site().path);
    diagnosis.culprits = diagnosis.follows_blame_of_all = std::move(culprits_);
    return diagnosis;
  }

 private:
  static void AddAwaited(const WaitGraph::Node& node, Parts& parts) {
    for (const Process* process : node.gone) parts.processes.push_back(process->id);
    for (const WaitGraph::Absentee& absentee : node.absent) {
      if (absentee.process != nullptr) parts.processes.push_back(absentee.process->id);
    }
  }

  WaitRef RefTo(size_t index) const {
    const WaitGraph::Node& node = graph_.nodes[index];
    const Wait& wait = graph_.FirstIn(index);
    WaitRef ref{node.type, graph_.RanksIn(index), {}, GroupRef(*node.group)};
    for (const WaitGraph::Edge& edge : node.edges) ref.waits_for.push_back(edge.member->global);
    for (const Member* member : node.unknown) ref.waits_for.push_back(member->global);
    Ranks behind_on_device;
    for (const WaitGraph::Absentee& absentee : node.absent) {
      ref.waits_for.push_back(absentee.member->global);
      if (absentee.on_device) behind_on_device.push_back(absentee.member->global);
    }
    ref.waits_for = Sorted(std::move(ref.waits_for));
    if (Ranks there = Without(ref.ranks, Sorted(behind_on_device)); !there.empty())
      ref.ranks = std::move(there);
    if (wait.call != nullptr) {
      ref.call.emplace(wait.call->call, *wait.call->sequence);
      const PendingCall& last = *graph_.waits[node.waits.back()].call;
      ref.when = WhenOf(wait.call->call, *wait.call->sequence, *last.sequence, node.position + 1);
      ref.is_set_up = node.channel->type == Channel::Type::kControl;
      if (node.channel->type == Channel::Type::kCollective && node.channel->IsChecked())
        ref.position = node.position;
    } else if (wait.join != nullptr) {
      ref.stack = wait.join->stack;
      ref.made_at = wait.member->made_at;
      ref.is_set_up = true;
      ref.store_prefixes = node.group->store_prefixes;
    } else {
      ref.stack = wait.member->closed->stack;
      ref.closed_by = wait.member->closed->operation;
    }
    return ref;
  }

  Kind DescribeCause() {
    const bool is_set_up = evidence_.first.is_set_up;
    switch (cause_.type) {
      case WaitCause::Type::kCycle:
        return DescribeCycle();
      case WaitCause::Type::kAbsent:
        DescribeAbsent();
        return is_set_up ? Kind::kInit : Kind::kStalled;
      case WaitCause::Type::kLiveGraph: {
        const Closing& closing = *CulpritsOf(graph_, cause_).front()->closed;
        evidence_.cause = Waiting::LiveGraph{closing.live_graphs, closing.graph_stack};
        return Kind::kStalled;
      }
      case WaitCause::Type::kUnfinished:
        evidence_.cause = Waiting::Unfinished{root_.channel != nullptr &&
                                              root_.started == root_.channel->sequences.size()};
        if (root_.type == Wait::Type::kClose) return Kind::kStalled;
        return root_.type == Wait::Type::kJoin ? Kind::kInit : Kind::kTransport;
      case WaitCause::Type::kLagging:
        evidence_.cause =
            Waiting::Lagging{ProcessRef(*graph_.FirstIn(cause_.nodes.front()).process)};
        return Kind::kTransport;
      case WaitCause::Type::kDeparted: {
        for (const Process* process : root_.gone) culprits_.push_back(process->rank.value_or(0));
        const Process& first = *root_.gone.front();
        evidence_.cause =
            Waiting::Departed{first.IsGone() ? std::optional(EndRef(first)) : std::nullopt};
        return Kind::kExited;
      }
      default:
        DescribeUnknown();
        return Kind::kStalled;
    }
  }

  Kind DescribeCycle() {
    Waiting::Cycle cycle{.length = cause_.cycle.size()};
    for (const size_t index : cause_.nodes) {
      const WaitGraph::Node& node = graph_.nodes[index];
      const auto is_on = [&](Channel::Type type) {
        return node.channel && node.channel->type == type;
      };
      for (const size_t wait : node.waits)
        cycle.members.push_back(graph_.waits[wait].member->global);
      cycle.has_set_up |= node.type == Wait::Type::kJoin || is_on(Channel::Type::kControl);
      cycle.has_message |= is_on(Channel::Type::kPair);
      cycle.has_close |= node.type == Wait::Type::kClose;
      cycle.has_unnamed_members |= node.lacks_unnamed_member;
    }
    cycle.members = Sorted(std::move(cycle.members));
    const CycleBlame blame = BlameInCycle(graph_, cause_);
    culprits_ = blame.ranks.empty() ? cycle.members : blame.ranks;
    if (blame.made != nullptr)
      cycle.deviation = {blame.ranks,
                         CallRef(*blame.made),
                         CallRef(*blame.usual),
                         GroupRef(*blame.made->sequence->member->group),
                         GroupRef(*blame.usual->sequence->member->group),
                         FindLeftGroup(blame)};

    // The round starts where a culprit waits instead of coming.
    const auto odd = std::ranges::find_if(cause_.cycle, [&](const WaitGraph::Edge& edge) {
      return std::ranges::binary_search(culprits_, edge.member->global);
    });
    const size_t start = odd == cause_.cycle.end() ? 0 : odd - cause_.cycle.begin();
    cycle.odd_rank = cause_.cycle[start].member->global;
    cycle.needing = RefTo(cause_.nodes[start]);
    cycle.stores_differ = AreOneGroupInTwoStores(
        graph_.nodes[cause_.nodes[start]], graph_.nodes[cause_.nodes[(start + 1) % cycle.length]]);
    for (size_t i = 1; i <= std::min(cycle.length, kMaxWaitsInChain); ++i)
      evidence_.chain.push_back(RefTo(cause_.nodes[(start + i) % cycle.length]));
    for (const WaitGraph::Edge& edge : cause_.cycle) {
      if (!cause_.IsDeadlock() && cycle.locations.size() < kMaxLocated)
        cycle.locations.emplace_back(*graph_.waits[edge.wait].process);
    }
    const Kind kind = cycle.has_set_up ? Kind::kInit : Kind::kDeadlock;
    evidence_.cause = std::move(cycle);
    return kind;
  }

  void DescribeAbsent() {
    Waiting::Absent absent{.on_device = true};
    const Ranks blamed = Sorted(culprits_);
    std::set<const Process*> located;
    for (const size_t index : cause_.nodes) {
      for (const auto& [member, process, on_device] : graph_.nodes[index].absent) {
        if (on_device && !std::ranges::binary_search(blamed, member->global)) continue;
        absent.on_device &= on_device;
        if (process == nullptr) {
          absent.unseen.push_back(member->global);
        } else if (located.size() < kMaxLocated && located.insert(process).second) {
          absent.locations.emplace_back(*process);
        }
      }
    }
    absent.unseen = Sorted(std::move(absent.unseen));
    evidence_.cause = std::move(absent);
  }

  void DescribeUnknown() {
    Waiting::Unknown unknown{root_.channel ? root_.channel->IsChecked() : root_.group->IsChecked()};
    for (const Member* member : root_.unknown) unknown.ranks.push_back(member->global);
    unknown.ranks = Sorted(std::move(unknown.ranks));
    const Process* first = root_.unknown.front()->process;
    const auto is_beside = [&](const Member* member) {
      return member->process != nullptr && member->process->host == first->host;
    };
    if (first != nullptr && first->host != graph_.FirstIn(cause_.nodes.front()).process->host &&
        std::ranges::all_of(root_.unknown, is_beside)) {
      unknown.host = first->host;
    }
    evidence_.cause = std::move(unknown);
  }

  const Attempt& attempt_;
  const WaitGraph& graph_;
  const WaitCause& cause_;
  const WaitGraph::Node& root_;
  Ranks culprits_;
  Waiting evidence_;
};

}  // namespace

Diagnosis DiagnoseWait(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause,
                       Severity severity, Grounds grounds) {
  return EvidenceGatherer(attempt, graph, cause).Gather(severity, grounds);
}

}  // namespace lockstep
