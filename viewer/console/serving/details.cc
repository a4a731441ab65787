#include "viewer/console/serving/details.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <sstream>

#include "collector/checks/waiting/process_waits.h"
#include "collector/views/stack_tree.h"
#include "collector/wording/names.h"
#include "collector/wording/phrases.h"
#include "viewer/console/serving/brief.h"
#include "viewer/reports/text_report.h"

namespace lockstep::console {
namespace {

constexpr size_t kMaxHostsNamed = 4;
constexpr size_t kMaxColumns = 6;
constexpr size_t kMaxRows = 32;
constexpr int kMaxLines = 100;
constexpr size_t kMaxParagraphs = 12;
constexpr size_t kMaxCalls = 64;
constexpr size_t kMaxThreads = 16;
constexpr int kMaxFrames = 64;
constexpr int kMaxNodes = 1000;
constexpr size_t kMaxBranches = 12;

template <typename T>
std::span<const T> AtMost(const std::vector<T>& items, size_t count) {
  return std::span(items).first(std::min(items.size(), count));
}

wire::Code Describe(const CodeLine& code) {
  wire::Code described;
  const bool has_function = code.line != 0 && !code.function.empty();
  described.set_where(Brief(Where(code) + (has_function ? " in " + code.function : "")));
  described.set_source(Brief(code.source));
  return described;
}

wire::Severity Translate(Severity severity) {
  if (severity == Severity::kError) return wire::ERROR;
  return severity == Severity::kWarning ? wire::WARNING : wire::NOTE;
}

std::string NameCulprits(const Finding& finding) {
  if (finding.culprits.empty()) return "";
  std::string text = NameRanks(finding.culprits);
  for (const std::string& host : AtMost(finding.hosts, kMaxHostsNamed))
    text += (&host == &finding.hosts.front() ? " on " : ", ") + Brief(host, kNameBytes);
  return finding.hosts.size() > kMaxHostsNamed ? text + " and others" : text;
}

void AddAligned(wire::FindingDetail& detail, const AlignedCalls& table) {
  detail.set_group(Brief(table.group_label));
  for (const Ranks& ranks : AtMost(table.columns, kMaxColumns))
    detail.add_columns(NameRanks(ranks));
  for (const AlignedCalls::Row& row : AtMost(table.rows, kMaxRows)) {
    wire::FindingDetail::Row& shown = *detail.add_rows();
    shown.set_call(row.call);
    shown.set_marked(row.marked);
    for (const AlignedCalls::Cell& cell : AtMost(row.cells, kMaxColumns)) {
      wire::FindingDetail::Cell& shown_cell = *shown.add_cells();
      shown_cell.set_call(Brief(cell.call));
      shown_cell.set_where(Brief(cell.where, kNameBytes));
    }
  }
}

std::string NameState(const Process& process, Micros now) {
  if (process.exception)
    return fmt::format("raised {}: {}", process.exception->type,
                       process.exception->message.Reveal());
  if (process.end && process.end->signal) return "was ended by " + NameSignal(*process.end->signal);
  if (process.end && process.end->exit_code)
    return fmt::format("exited with code {}", *process.end->exit_code);
  if (process.end) return "has vanished";
  if (process.IsSilent(now))
    return "is unreachable: nothing was heard for " + NameDuration(now - process.heard_at);
  if (process.stopped) return "is stopped by a signal or a debugger";
  const ProcessWaits waits(process, thresholds::kShortestWait);
  const auto wait = std::ranges::find(waits.waits(), false, &Wait::failed);
  if (wait == waits.waits().end())
    return process.joined() ? "is running" : "has not joined a group yet";
  Redactor plain;
  return fmt::format("has waited {} {}", NameDuration(wait->age),
                     wait->call != nullptr
                         ? "in the " + NameCallAt({wait->call->call, *wait->call->sequence}, plain)
                         : (wait->join != nullptr ? "to join " : "to close ") +
                               NameGroup(GroupRef(*wait->member->group)));
}

wire::Thread DescribeThread(const std::string& title, const Stack& stack) {
  wire::Thread thread;
  thread.set_title(Brief(title));
  if (!stack.site) return thread;
  const auto& frames = stack.site->frames;
  // Behind Python's frames come the native ones, which are mostly the interpreter's.
  const bool has_python = !frames.empty() && frames.front()->module.empty();
  for (const auto& frame : frames) {
    if ((has_python && !frame->module.empty()) || thread.frames_size() == kMaxFrames) break;
    *thread.add_frames() = Describe(CodeOf(*frame));
  }
  return thread;
}

void AddCalls(wire::RankDetail& detail, const Process& process) {
  std::vector<uint64_t> unfinished;
  for (const PendingCall& call : process.pending) {
    if (call.observed) unfinished.push_back(call.call_id);
  }
  const size_t count = process.recent.size();
  for (size_t back = 1; back <= std::min(count, kMaxCalls); ++back) {
    const RecentCall& call = process.recent[count - back];
    wire::RankDetail::Call& shown = *detail.add_calls();
    shown.set_number(call.call_id);
    const CallRef named(call);
    Redactor plain;
    shown.set_call(Brief(named.direction == CallRef::Direction::kAll
                             ? NameArguments(named, plain)
                             : NameCall(named, plain) + " " + NameTensor(*call.spec)));
    shown.set_group(NameGroup(GroupRef(*call.sequence->channel->group)));
    shown.set_where(Brief(Where(*call.spec->site)));
    shown.set_is_unfinished(std::ranges::binary_search(unfinished, call.call_id));
  }
}

// The smallest branches come first, so that the odd ones are on the first screen.
void AddBranches(wire::StackTree& tree, const std::vector<StackNode>& branches, size_t ranks_above,
                 uint32_t depth, bool is_odd) {
  const bool forks = branches.size() > 1;
  for (size_t index = branches.size(); index-- > 0;) {
    const bool is_crowded_out = index > 0 && branches.size() - index >= kMaxBranches;
    if (is_crowded_out || tree.nodes_size() >= kMaxNodes) {
      tree.set_is_cut(true);
      continue;
    }
    const StackNode& branch = branches[index];
    wire::StackTree::Node& node = *tree.add_nodes();
    node.set_depth(depth + (forks && ranks_above > 0 ? 1 : 0));
    if (branch.ranks.size() != ranks_above) node.set_ranks(NameRanks(branch.ranks));
    node.set_is_odd(is_odd || branch.ranks.size() < branches.front().ranks.size());
    *node.mutable_code() = Describe(branch.code);
    AddBranches(tree, branch.children, branch.ranks.size(), node.depth(), node.is_odd());
  }
}

}  // namespace

wire::Finding Summarise(const Finding& finding) {
  wire::Finding summary;
  summary.set_id(finding.id);
  summary.set_severity(Translate(finding.severity));
  summary.set_summary(Brief(finding.summary, kParagraphBytes) +
                      (finding.count > 1 ? fmt::format(" ({} times)", finding.count) : ""));
  summary.set_culprits(NameCulprits(finding));
  if (!finding.sites.empty()) *summary.mutable_code() = Describe(finding.sites.front().code);
  summary.set_is_over(finding.closed_at.has_value());
  return summary;
}

wire::FindingDetail DescribeFinding(const Finding& finding) {
  wire::FindingDetail detail;
  *detail.mutable_finding() = Summarise(finding);
  if (finding.aligned) AddAligned(detail, *finding.aligned);
  for (const std::string& line : DecisionLines(finding)) detail.add_decision(Brief(line));
  // The console lays out the rest itself, for its own width.
  std::istringstream body(
      Body({.sites = finding.sites, .waits = finding.waits, .whereabouts = finding.whereabouts}));
  for (std::string line; detail.lines_size() < kMaxLines && std::getline(body, line);)
    detail.add_lines(Brief(line));
  for (const std::string& paragraph : AtMost(finding.details, kMaxParagraphs))
    detail.add_paragraphs(Brief(paragraph, kParagraphBytes));
  if (!finding.advice.empty()) detail.add_paragraphs(Brief(finding.advice, kParagraphBytes));
  return detail;
}

wire::RankDetail DescribeRank(const Attempt& attempt, Rank rank, Micros now) {
  wire::RankDetail detail;
  detail.set_rank(rank);
  const Process* process = attempt.ProcessOf(rank);
  if (process == nullptr) {
    detail.set_state("has not been seen");
    return detail;
  }
  detail.set_process(fmt::format("pid {} on {}", process->pid, Brief(process->host, kNameBytes)));
  detail.set_state(Brief(NameState(*process, now), kParagraphBytes));
  AddCalls(detail, *process);
  for (wire::Thread& thread : DescribeThreads(*process)) *detail.add_threads() = std::move(thread);
  return detail;
}

std::vector<wire::Thread> DescribeThreads(const Process& process) {
  if (process.exception) return {DescribeThread("Where it raised", process.exception->stack)};
  std::vector<wire::Thread> threads;
  for (const bool main : {true, false}) {
    for (const ThreadStack& thread : process.stacks) {
      if (thread.main != main || threads.size() == kMaxThreads) continue;
      std::string title = main ? "Main thread" : "Thread";
      if (!thread.activity.empty())
        title += (thread.activity == "running" ? ", " : ", blocked in ") + thread.activity;
      threads.push_back(DescribeThread(title, thread.stack));
    }
  }
  return threads;
}

wire::StackTree DescribeStacks(const Attempt& attempt) {
  wire::StackTree tree;
  AddBranches(tree, MergeStacks(attempt), 0, 0, false);
  tree.set_sampled(std::ranges::count_if(attempt.processes, [](const Process* process) {
    return process->rank && !process->IsLauncher() && process->MainStack() != nullptr;
  }));
  return tree;
}

}  // namespace lockstep::console
