#include "collector/sources/logs/watchdog.h"

#include "collector/model/frameworks.h"
#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/failures.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

// "[PG ID 2 PG GUID 9(name) Rank 3]", "[PG 0 (default_pg) Rank 3]" or "[PG 1 Rank 3]".
void ReadGroup(std::string_view text, FailedWait& wait) {
  std::string_view head = After(text, "[PG ");
  head = head.substr(0, head.find(']'));
  Rank rank = 0;
  if (!Match(head, "Rank {}", rank) || rank >= kMaxRanks) return;
  const std::string_view name = Has(head, "GUID ") ? After(head, "GUID ") : head;
  wait.group = Has(head, "(default_pg)") ? std::string(kDefaultGroupName)
                                         : Kept(name.substr(0, name.find_first_of("( ")));
  wait.group_name_is_shared = Has(head, "GUID ") || wait.group == kDefaultGroupName;
  wait.group_rank = rank;
}

std::optional<Rank> GroupRankIn(std::string_view text) {
  Rank rank = 0;
  const bool has_rank = Match(text, "Rank {}]", rank) || Match(text, "[TC][rank={}]", rank);
  return has_rank && rank < kMaxRanks ? std::optional(rank) : std::nullopt;
}

// The size that members must agree on. Exchanges, gathers and lists of tensors may be uneven.
std::optional<uint64_t> AgreedCount(std::string_view work, std::string_view type,
                                    std::string_view operation) {
  uint64_t in = 0, out = 0;
  if (Has(type, "COALESCED") || Has(type, "coalesced") ||
      !Match(work, "NumelIn={}, NumelOut={},", in, out)) {
    return std::nullopt;
  }
  if (operation == "all_gather") return out;
  const bool is_agreed = operation == "all_reduce" || operation == "broadcast" ||
                         operation == "reduce" || operation == "reduce_scatter";
  return is_agreed ? std::optional(in) : std::nullopt;
}

// Before 2.2, ranks of different groups go by one number. One process may time out in the calls
// behind its first, but not again in that or an earlier one.
void CheckForNamesake(Run& run, const Account& account, const Waited& waited) {
  constexpr uint64_t kMostCallsQueued = 1000;
  if (account.voice.rank || !account.waited || account.waited->is_echo) return;
  const std::optional<uint64_t>& before = account.waited->wait.number;
  const std::optional<uint64_t>& now = waited.wait.number;
  run.group_ranks_recur |= before && now && (*now <= *before || *now - *before > kMostCallsQueued);
}

void ReadWorkLine(Run& run, const Line& line, Waited waited) {
  const bool is_first = AnnouncesTimeout(line.text);
  waited.is_echo = Has(line.text, "what():") || Has(line.text, "with exception:");
  Account& account = run.AccountOr(line.voice, waited.wait.group_rank);
  if (is_first) CheckForNamesake(run, account, waited);
  run.NoteWait(account, std::move(waited), line);
}

void ReadCounters(Run& run, const Line& line) {
  const std::string_view text = line.text;
  Waited waited{{.backend = &backends::kNccl, .group_rank = GroupRankIn(text)}};
  waited.is_vague = true;
  ReadGroup(text, waited.wait);
  uint64_t number = 0;
  if (Match(text, "at NCCL work: {},", number) || Match(text, "at work: {},", number) ||
      Match(text, "sequence id: {} PG", number)) {
    waited.wait.number = number;
    waited.is_echo = !waited.wait.group_rank;  // The rest of a line that was broken.
    Account& account = run.AccountOr(line.voice, waited.wait.group_rank);
    return run.NoteWait(account, std::move(waited), line);
  }
  Testimony::Counters counters{.quote = run.QuoteOf(line)};
  const std::string_view last = After(text, "last completed NCCL work: ");
  if (!Match(text, "enqueued NCCL work: {},", counters.enqueued) ||
      !Begins(last, "{}.", counters.completed) || counters.completed > counters.enqueued ||
      counters.enqueued == INT64_MAX) {
    return;
  }
  Account& account = run.AccountOr(line.voice, waited.wait.group_rank);
  if (!account.counters) account.counters = std::move(counters);
  run.has_timed_out = run.has_failure = true;
  run.testimony.hides_ranks |= line.voice.repeats > 0;
  if (Has(text, "from this local rank")) {
    waited.wait = {.backend = &backends::kNccl};
    run.NoteWait(account, std::move(waited), line);
  }
}

// PyTorch 2.16 names the group, and nothing of the call.
void ReadBareTimeout(Run& run, const Line& line) {
  Waited waited{{.backend = &backends::kNccl, .group_name_is_shared = true}};
  FailedWait& wait = waited.wait;
  wait.group_rank = GroupRankIn(line.text);
  if (std::string_view name; Match(line.text, "[name={}]", name)) wait.group = Kept(name);
  uint32_t milliseconds = 0;
  if (!Match(line.text, "timed out after {} ms", milliseconds)) {
    if (!Has(line.text, "Aborting process")) return;
    if (!Has(line.text, "due to timeout")) wait.failure = FailedWait::Failure::kLostPeer;
  }
  wait.waited = milliseconds * kMillisecond;
  run.testimony.left_dumps = true;
  Account& account = run.AccountOr(line.voice, wait.group_rank);
  run.NoteWait(account, std::move(waited), line);
}

// The watchdog is often the first to learn of a fault of its own GPU.
void ReadWatchdogsEnd(Run& run, const Line& line) {
  const std::string_view error = After(line.text, "terminated with exception: ");
  const bool is_repeat = Has(line.text, "what():") && !line.voice.rank;
  if (error.starts_with("CUDA error: ") || error.starts_with("HIP error: ")) {
    if (is_repeat && run.has_failure) return;
    Account& account = run.AccountOr(line.voice, GroupRankIn(line.text));
    if (account.raised && account.raised->is_fatal) return;
    account.raised = {.type = "a " + std::string(error.substr(0, error.find(':'))),
                      .message = Kept(After(error, ": ")),
                      .quote = run.QuoteOf(line),
                      .is_fatal = true,
                      .aborts = true,
                      .was_late = run.IsPastTimeout() || account.waited};
    run.has_failure = true;
  } else if (std::optional<Waited> waited = WaitEndedBy("DistBackendError", error)) {
    waited->is_echo = is_repeat;
    waited->wait.group_rank = GroupRankIn(line.text);
    Account& account = run.AccountOr(line.voice, waited->wait.group_rank);
    run.NoteWait(account, std::move(*waited), line);
  }
}

}  // namespace

bool AnnouncesTimeout(std::string_view text) {
  return (Has(text, "Watchdog caught") || Has(text, "] Operation timed out after")) &&
         !Has(text, "exception") && !Has(text, "what():") && !Has(text, "Error");
}

std::optional<Waited> ParseWork(std::string_view text) {
  const std::string_view work = After(text, "WorkNCCL(");
  std::string_view type;
  if (!Match(work, "OpType={},", type)) return std::nullopt;
  Waited waited{{.backend = &backends::kNccl, .group_rank = GroupRankIn(text)}};
  FailedWait& wait = waited.wait;
  if (Has(work, "async exception")) wait.failure = FailedWait::Failure::kLostPeer;
  if (uint64_t number = 0; Match(work, "SeqNum={},", number)) wait.number = number;
  wait.signature.operation = OperationNamed(type);
  wait.signature.count = AgreedCount(work, type, wait.signature.operation);
  // A batch may hold messages, which are numbered apart from collectives.
  if (Has(type, "SEND") || Has(type, "RECV") || wait.signature.operation.empty())
    wait.type = FailedWait::Type::kMessage;
  if (uint32_t limit = 0; Match(work, "Timeout(ms)={})", limit)) wait.waited = limit * kMillisecond;
  ReadGroup(text, wait);
  return waited;
}

void WatchdogReader::Read(Run& run, const Line& line) {
  const std::string_view text = line.text;
  if (std::optional<Waited> waited = ParseWork(text)) {
    ReadWorkLine(run, line, std::move(*waited));
  } else if (Has(text, "last completed")) {
    ReadCounters(run, line);
  } else if (Has(text, "[TC][rank=")) {
    ReadBareTimeout(run, line);
  } else if (Has(text, "terminated with exception: ")) {
    ReadWatchdogsEnd(run, line);
  } else if (uint32_t seconds = 0; Match(text, "got stuck for {} seconds", seconds) ||
                                   Has(text, "] Heartbeat monitor timed out")) {
    run.NoteWait(run.AccountOr(line.voice, GroupRankIn(text)),
                 {{.failure = FailedWait::Failure::kWatchdogStuck}}, line);
  } else if (Has(text, "FlightRecorderHook: dumping")) {
    run.testimony.left_dumps = true;
  } else if (const size_t end = text.find("] finished collective #"); end != text.npos) {
    run.absent_in_group = ParseRanks(text.substr(text.rfind('[', end) + 1));
  } else if (Has(text, "] Running collective: Coll")) {
    run.AccountOr(line.voice, GroupRankIn(text));
    ++run.unplaced_calls;
  } else if (Has(text, "of the failed collective:") && line.voice.rank) {
    stack_owner_ = run.AccountOf(line.voice);
    lines_to_wait_ = stack_owner_->waited && stack_owner_->waited->frames.empty() ? 2 : 0;
  }
}

// "#0 all_reduce from /srv/train.py:7"
void WatchdogReader::ReadFrame(const Line& line) {
  --lines_to_wait_;
  size_t index = 0;
  std::string_view function, file;
  Frame frame;
  if (!stack_owner_->waited) return;
  Frames& frames = stack_owner_->waited->frames;
  if (!Match(line.text, "#{} {} from {}:{}", index, function, file, frame.line) ||
      index != frames.size() || index == kMaxFrames) {
    return;
  }
  frame.file = Kept(file);
  frame.function = Kept(function);
  frames.push_back(std::move(frame));
  lines_to_wait_ = 1;
}

}  // namespace lockstep::logs
