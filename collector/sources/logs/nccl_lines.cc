#include "collector/sources/logs/nccl_lines.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/failures.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr std::string_view kInfo = "] NCCL INFO ";

struct NcclOperation {
  std::string_view printed;
  std::string_view name;
  bool has_root = false;
};

constexpr NcclOperation kNcclOperations[] = {
    {"AllReduce", "all_reduce"},         {"AllGather", "all_gather"},
    {"ReduceScatter", "reduce_scatter"}, {"Broadcast", "broadcast", true},
    {"Reduce", "reduce", true},          {"AlltoAll", "all_to_all"},
    {"Gather", "gather", true},          {"Scatter", "scatter", true}};

// By ncclDataType_t and ncclRedOp_t. A custom reduction's number differs between ranks.
constexpr std::pair<std::string_view, uint32_t> kNcclTypes[] = {
    {"int8", 1},    {"uint8", 1},    {"int32", 4},         {"uint32", 4},
    {"int64", 8},   {"uint64", 8},   {"float16", 2},       {"float32", 4},
    {"float64", 8}, {"bfloat16", 2}, {"float8_e4m3fn", 1}, {"float8_e5m2", 1}};
constexpr std::string_view kNcclReductions[] = {"sum", "product", "max", "min", "avg"};

std::string OwnerKey(std::string_view host, uint32_t pid, Rank device) {
  return fmt::format("nccl {} {} {}", host, pid, device);
}

// opCount stays 0 on one host and is shared within a launch, so lines are counted. It does show
// where lines are missing, as long as it has agreed with that count.
void Number(Communicator& communicator, const NcclCall& call) {
  constexpr uint64_t kLongestUsualLeap = 64;
  const uint64_t previous = communicator.calls.empty() ? 0 : communicator.calls.back().op_count;
  communicator.op_count_is_position &=
      communicator.messages == 0 && call.op_count >= communicator.next_position;
  if (!communicator.op_count_is_position) {
    const bool leaps = call.op_count > previous + communicator.messages + kLongestUsualLeap;
    communicator.has_lost_count |= communicator.has_leapt || leaps;
  } else if (call.op_count > communicator.next_position) {
    communicator.has_leapt = true;
    communicator.next_position = call.op_count;
    communicator.calls.clear();
  }
  ++communicator.next_position;
}

}  // namespace

Signature SignatureOf(const NcclCall& call) {
  const NcclOperation& operation = kNcclOperations[call.operation];
  Signature signature{.operation = std::string(operation.name), .count = call.count};
  if (call.datatype < std::size(kNcclTypes)) {
    signature.dtype = kNcclTypes[call.datatype].first;
    signature.element_bytes = kNcclTypes[call.datatype].second;
  }
  if (RulesOf(operation.name).reduces && call.reduction < std::size(kNcclReductions))
    signature.reduction = kNcclReductions[call.reduction];
  if (operation.has_root) signature.root = call.root;
  return signature;
}

Quote QuoteOf(const NcclCall& call, const std::string& file) {
  return {Secret(file), call.line,
          Secret(fmt::format("... NCCL INFO {}: opCount {:x} ... count {} datatype {} ...",
                             kNcclOperations[call.operation].printed, call.op_count, call.count,
                             call.datatype))};
}

// From the end of "… host:pid:tid [device".
std::optional<NcclReader::Head> NcclReader::ParseHead(std::string_view before) {
  const size_t bracket = before.rfind(" [");
  const size_t tid = before.rfind(':', bracket);
  if (bracket == before.npos || tid == before.npos || tid == 0) return std::nullopt;
  const size_t pid = before.rfind(':', tid - 1);
  Head head;
  uint32_t thread = 0;
  if (pid == before.npos ||
      !Begins(before.substr(pid), ":{}:{} [{}", head.pid, thread, head.device))
    return std::nullopt;
  size_t start = pid;
  while (start > 0 && pid - start < 255 &&
         (IsInName(before[start - 1]) || before[start - 1] == '-' || before[start - 1] == '.'))
    --start;
  head.host = before.substr(start, pid - start);
  return head.host.empty() ? std::nullopt : std::optional(head);
}

// The end of another line may be glued to the host's name.
NcclReader::Speaker* NcclReader::SpeakerOf(const Head& head) {
  const auto [begin, end] = speakers_.equal_range(head.pid);
  Speaker* glued = nullptr;
  for (auto known = begin; known != end; ++known) {
    if (known->second.host == head.host) return &known->second;
    if (head.host.ends_with(known->second.host)) glued = &known->second;
  }
  if (glued != nullptr || speakers_.size() == kMaxEntries) return glued;
  return &speakers_.emplace(head.pid, Speaker{std::string(head.host)})->second;
}

Communicator* NcclReader::Add(Run& run, const Head& head, Speaker& speaker, uint64_t pointer,
                              uint32_t size) {
  if (size > kMaxRanks) return nullptr;
  if (run.communicators.size() == kMaxEntries) {
    run.is_overfull = true;
    speaker.communicators.erase(pointer);
    return nullptr;
  }
  ++*communicators_;
  const std::string owner = OwnerKey(speaker.host, head.pid, head.device);
  Account& account = run.AccountAt(owner);
  account.host = speaker.host;
  account.pid = head.pid;
  account.device = head.device;
  return speaker.communicators[pointer] =
             &run.communicators.emplace_back(Communicator{.owner = owner, .size = size});
}

void NcclReader::ReadOneCall(Run& run, std::string_view before, std::string_view message,
                             uint64_t number) {
  const std::optional<Head> head = ParseHead(before);
  Speaker* speaker = head ? SpeakerOf(*head) : nullptr;
  if (speaker == nullptr) {
    run.has_garbled_calls = true;
    return;
  }
  const std::string_view name = message.substr(0, message.find(':'));
  NcclCall call{.line = number};
  Hex op_count, pointer;
  uint32_t size = 0, reduction = 0;
  const std::string_view arguments = After(message, " count ");
  if (!Begins(message.substr(name.size()), ": opCount {}", op_count) ||
      !Begins(arguments, "{} datatype {} op {} root {} comm {} [nranks={}]", call.count,
              call.datatype, reduction, call.root, pointer, size)) {
    speaker->lost_line = true;
    return;
  }
  const auto known = speaker->communicators.find(pointer.value);
  Communicator* communicator = known != speaker->communicators.end()
                                   ? known->second
                                   : Add(run, *head, *speaker, pointer.value, size);
  if (communicator == nullptr) return;
  ++communicator->calls_seen;
  const auto* operation = std::ranges::find(kNcclOperations, name, &NcclOperation::printed);
  if (operation == std::end(kNcclOperations)) {
    ++communicator->messages;
    return;
  }
  call.operation = operation - std::begin(kNcclOperations);
  call.op_count = std::min<uint64_t>(op_count.value, INT64_MAX / 2);
  call.reduction = std::min<uint32_t>(reduction, UINT8_MAX);
  Number(*communicator, call);
  // Without its set-up or a count that moves, nothing says which call this is.
  const bool may_lack_lines = speaker->lost_line || run.has_garbled_calls || !communicator->rank;
  communicator->has_lost_count |= may_lack_lines && !communicator->op_count_is_position;
  communicator->calls.push_back(call);
  const size_t room = std::clamp<size_t>(kCallsKeptInAll / *communicators_, 8, kMaxCallsKept);
  while (communicator->calls.size() > room) communicator->calls.pop_front();
}

bool NcclReader::ReadCall(Run& run, std::string_view text, uint64_t number) {
  bool has_only_calls = true;
  size_t at = text.find(kInfo);
  if (at == text.npos) return false;
  while (at != text.npos) {
    const std::string_view before = text.substr(0, at);
    text.remove_prefix(at + kInfo.size());
    at = text.find(kInfo);
    const std::string_view message = text.substr(0, at);
    const bool is_call =
        message.substr(std::min(message.size(), message.find(':'))).starts_with(": opCount ");
    if (is_call) ReadOneCall(run, before, message, number);
    has_only_calls &= is_call;
  }
  return has_only_calls;
}

bool NcclReader::BeginsAgain(const Run& run, std::string_view text) const {
  const size_t at = text.find(kInfo);
  Rank rank = 0, device = 0;
  uint32_t size = 0;
  if (at == text.npos || !Has(text, "- Init ") ||
      !Match(text, "rank {} nranks {} cudaDev {}", rank, size, device)) {
    return false;
  }
  const std::optional<Head> head = ParseHead(text.substr(0, at));
  const auto seat =
      head ? seats_.find({std::string(head->host), device, rank, size}) : seats_.end();
  if (seat == seats_.end()) return false;
  const auto& [pid, communicator] = seat->second;
  return pid != head->pid &&
         (run.HasTrouble() || communicator->is_closed || communicator->calls_seen > 0);
}

void NcclReader::ReadSetUp(Run& run, Head head, Speaker& speaker, std::string_view message,
                           const Line& line) {
  Hex pointer, id, parent;
  Rank rank = 0;
  uint32_t size = 0;
  if (!Match(message, "comm {} rank {} nranks {} cudaDev {}", pointer, rank, size, head.device) ||
      rank >= size) {
    return;
  }
  const auto known = speaker.communicators.find(pointer.value);
  Communicator* communicator = known == speaker.communicators.end() ? nullptr : known->second;
  if (!Has(message, "- Init ")) {
    if (communicator != nullptr && Has(message, " COMPLETE")) communicator->is_closed = true;
    return;
  }
  // The address of one that is gone may be used again.
  if (communicator == nullptr || communicator->is_closed || communicator->rank != rank ||
      communicator->size != size || communicator->calls_seen > 0) {
    communicator = Add(run, head, speaker, pointer.value, size);
  }
  if (communicator == nullptr) return;
  communicator->rank = rank;
  int64_t color = 0, splits = 0;
  if (Match(message, "commId {}", id)) communicator->id = id.value;
  if (Match(message, "parent {}", parent) && Match(message, "color {}", color)) {
    Match(message, "splitCount {}", splits);
    const auto mother = speaker.communicators.find(parent.value);
    const uint64_t mothers = mother == speaker.communicators.end() ? 0 : mother->second->id;
    communicator->id = Mix(Mix(Mix(id.value, mothers), color), splits);
  }
  seats_[{speaker.host, head.device, rank, size}] = {head.pid, communicator};
  Account& account = run.AccountAt(communicator->owner);
  account.voice.local = line.voice.local;
  account.voice.label = line.voice.label;
}

void NcclReader::Read(Run& run, const Line& line) {
  std::string_view text = line.text;
  for (size_t at = text.find(" NCCL "); at != text.npos;) {
    const std::optional<Head> head = ParseHead(text.substr(0, at));
    text.remove_prefix(at + 1);
    at = text.find(" NCCL ");
    const std::string_view message = text.substr(0, at);
    Speaker* speaker = head ? SpeakerOf(*head) : nullptr;
    if (speaker == nullptr) continue;
    run.has_content = true;
    if (message.starts_with("NCCL WARN")) {
      Account& account = run.AccountAt(OwnerKey(speaker->host, head->pid, head->device));
      account.host = speaker->host;
      account.pid = head->pid;
      ReadAccusations(run, line, &account);
    } else if (Has(message, " nranks ")) {
      ReadSetUp(run, *head, *speaker, message, line);
    } else if (Has(message, "Using ") && (Has(message, "Bootstrap") || Has(message, "NET/"))) {
      // "Bootstrap : Using eth0:192.0.2.5<0>", or a list of such.
      for (size_t end = message.find('<'); end != message.npos && run.hosts.size() < kMaxEntries;
           end = message.find('<', end + 1)) {
        const size_t word = message.rfind(' ', end) + 1;
        const std::string_view address = After(message.substr(word, end - word), ":");
        if (!address.empty()) run.hosts.try_emplace(Kept(address), speaker->host);
      }
    }
  }
}

}  // namespace lockstep::logs
