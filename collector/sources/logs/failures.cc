#include "collector/sources/logs/failures.h"

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"
#include "collector/sources/logs/watchdog.h"

namespace lockstep::logs {
namespace {

using Failure = FailedWait::Failure;
using WaitType = FailedWait::Type;

// The first that a name holds counts, once its underscores and capitals are gone.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"monitoredbarrier", "monitored_barrier"},
    {"barrier", "barrier"},
    {"reducescatter", "reduce_scatter"},
    {"allreduce", "all_reduce"},
    {"allgather", "all_gather"},
    {"alltoall", "all_to_all"},
    {"broadcast", "broadcast"},
    {"reduce", "reduce"},
    {"gather", "gather"},
    {"scatter", "scatter"},
    {"sendrecv", ""},
    {"isendirecv", ""},
    {"send", "send"},
    {"recv", "recv"},
};

struct ErrorRule {
  std::string_view in_type;
  std::string_view in_message;
  Failure failure;
  WaitType type;
  const Backend* backend = &backends::kUnknown;
};

// The first match counts.
constexpr ErrorRule kErrorRules[] = {
    {"", "in store based barrier", Failure::kTimedOut, WaitType::kSetUp},
    {"", "waiting for clients", Failure::kTimedOut, WaitType::kSetUp},
    {"", "wait timeout after", Failure::kTimedOut, WaitType::kSetUp},
    {"", "Socket Timeout", Failure::kTimedOut, WaitType::kSetUp},
    {"", "client socket has timed out", Failure::kTimedOut, WaitType::kSetUp},
    {"RendezvousTimeoutError", "", Failure::kTimedOut, WaitType::kSetUp},
    {"Rendezvous", "", Failure::kLostPeer, WaitType::kSetUp},
    {"", "is setting up NCCL", Failure::kLostPeer, WaitType::kSetUp},
    {"", "connectFullMesh", Failure::kLostPeer, WaitType::kSetUp, &backends::kGloo},
    {"", "to pass monitoredBarrier", Failure::kTimedOut, WaitType::kCollective, &backends::kGloo},
    {"", "out in monitoredBarrier", Failure::kTimedOut, WaitType::kCollective, &backends::kGloo},
    {"", "reached monitoredBarrier", Failure::kLostPeer, WaitType::kCollective, &backends::kGloo},
    {"", "operation to complete", Failure::kTimedOut, WaitType::kCollective, &backends::kGloo},
    {"", "gloo/transport", Failure::kLostPeer, WaitType::kCollective, &backends::kGloo},
    {"", "caused pair closure", Failure::kLostPeer, WaitType::kCollective, &backends::kGloo},
    {"", "NCCL operation timed out", Failure::kTimedOut, WaitType::kCollective, &backends::kNccl},
    {"", "remote process exited", Failure::kLostPeer, WaitType::kCollective, &backends::kNccl},
    {"", "unhandled system error", Failure::kLostPeer, WaitType::kCollective, &backends::kNccl},
    {"", "communicator was aborted", Failure::kLostPeer, WaitType::kCollective, &backends::kNccl},
    {"DistBackendError", "internal error", Failure::kLostPeer, WaitType::kCollective},
    {"DistStoreError", "", Failure::kLostPeer, WaitType::kSetUp},
    {"DistNetworkError", "", Failure::kLostPeer, WaitType::kSetUp},
};

// "CollectiveFingerPrint(SequenceNumber=21, OpType=BROADCAST, TensorShape=[2, 3],
// TensorDtypes=Long"
Waited RefusedCall(Rank group_rank, std::string_view fingerprint) {
  Waited waited{{.failure = Failure::kRefused, .group_rank = group_rank}};
  Signature& signature = waited.wait.signature;
  const std::string_view operation = After(fingerprint, "OpType=");
  signature.operation = OperationNamed(operation.substr(0, operation.find_first_of(",)")));
  if (uint64_t number = 0; Match(fingerprint, "SequenceNumber={}", number))
    waited.wait.number = number + 1;
  const bool sizes_must_agree =
      signature.operation == "all_reduce" || signature.operation == "broadcast" ||
      signature.operation == "reduce" || signature.operation == "all_gather";
  if (!sizes_must_agree || !Has(fingerprint, "TensorShape=[")) return waited;
  signature.count = 1;
  std::string_view shape = After(fingerprint, "TensorShape=[");
  for (uint64_t length = 0; matching::Take(shape, "", length); shape = Trimmed(shape.substr(1))) {
    *signature.count *= length;
    if (!shape.starts_with(',')) break;
  }
  std::string_view dtype;
  if (Match(fingerprint, "TensorDtypes={},", dtype) && std::ranges::all_of(dtype, IsInName)) {
    signature.dtype = Kept(dtype);
    signature.element_bytes = std::hash<std::string_view>{}(dtype) | 1;  // Only ever compared.
  }
  return waited;
}

std::optional<Waited> OwnRefusedCall(std::string_view message) {
  Rank rank = 0;
  if (!Match(message, "on ranks. Rank {} is running", rank) || rank >= kMaxRanks)
    return std::nullopt;
  return RefusedCall(rank, message.substr(0, message.find("but Rank")));
}

void ReadDetails(std::string_view message, Waited& waited) {
  FailedWait& wait = waited.wait;
  uint32_t count = 0, of = 0;
  if (Match(message, "waiting {}ms", count) || Match(message, "after {} ms", count) ||
      Match(message, "monitoredBarrier in {} ms", count)) {
    wait.waited = count * kMillisecond;
  } else if (Match(message, "after {} seconds", count)) {
    wait.waited = count * kSecond;
  }
  if (Match(message, "clients. {}/{} clients", count, of) ||
      Match(message, "world_size={}, worker_count={},", of, count)) {
    wait.arrived = {count, of};
  }
  if (Has(message, "monitoredBarrier")) wait.signature.operation = "monitored_barrier";
  if (const size_t end = message.find(" failed to pass"); end != message.npos) {
    const std::string_view before = message.substr(0, end);
    wait.awaited = ParseRanks(After(before.substr(std::min(end, before.rfind("Rank"))), " "));
    wait.group_rank = 0;
  }
  const size_t setting_up = message.find("] is setting up NCCL");
  if (setting_up == message.npos) return;
  const std::string_view own = message.substr(message.rfind('[', setting_up) + 1);
  // A pair's own communicator has the key "2:3", and counts its two members from 0.
  if (Match(message, "key '{}:{}'", count, of)) {
    wait.group_rank = of;
    waited.awaited_in_group = count;
  } else if (Begins(own, "{}]", count)) {
    wait.group_rank = count;
    waited.awaited_in_group = 0;
  }
  if (wait.group_rank >= kMaxRanks || waited.awaited_in_group >= wait.group_rank) {
    wait.group_rank.reset();
    waited.awaited_in_group.reset();
  }
}

// "192.0.2.21<54862>" or "[192.0.2.21]:54862"
std::string AddressAt(std::string_view text) {
  if (text.starts_with('[')) text.remove_prefix(1);
  if (text.starts_with("::ffff:")) text.remove_prefix(7);
  return Kept(text.substr(0, text.find_first_of("<] ,")));
}

std::optional<Testimony::LinkFault> LinkFaultIn(std::string_view text) {
  if (Has(text, "Got completion") && (Has(text, "error") || Has(text, "status=")))
    return {{.peer_address = AddressAt(After(text, "from peer ")), .is_hardware = true}};
  for (const std::string_view before :
       {"closed by remote peer ", "closed by peer ", "Read error ", "Connect to "}) {
    if (const std::string address = AddressAt(After(text, before));
        !address.empty() && !address.starts_with("127.") && address != "::1") {
      return {{.peer_address = address}};
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view OperationNamed(std::string_view name) {
  std::string bare;
  for (const char letter : name) {
    if (letter != '_') bare += IsUpper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  for (const auto& [spelling, operation] : kSpellings) {
    if (Has(bare, spelling)) return operation;
  }
  return "";
}

std::optional<Waited> WaitEndedBy(std::string_view type, std::string_view message) {
  if (std::optional<Waited> refused = OwnRefusedCall(message)) return refused;
  if (std::optional<Waited> work = ParseWork(message)) return work;
  if (Has(message, "failed to listen") || Has(message, "op.preamble.length")) return std::nullopt;
  const auto* rule = std::ranges::find_if(kErrorRules, [&](const ErrorRule& each) {
    return Has(type, each.in_type) && Has(message, each.in_message);
  });
  if (rule == std::end(kErrorRules)) return std::nullopt;
  Waited waited{{.failure = rule->failure, .type = rule->type, .backend = rule->backend}};
  ReadDetails(message, waited);
  return waited;
}

void ReadAccusations(Run& run, const Line& line, Account* speaker) {
  const std::string_view text = line.text;
  if (Has(text, "op.preamble.length <=") || Has(text, "collective mismatch error") ||
      Has(text, "message truncated : receiving")) {
    if (!run.testimony.unequal_sizes && !run.IsPastTimeout())
      run.testimony.unequal_sizes = run.QuoteOf(line);
    run.has_content = run.has_failure = true;
  }
  // What it says of the other rank is garbage where that one made a call that is not checked.
  const std::string_view other = After(text, "but Rank ");
  if (Rank rank = 0; Begins(other, "{} is running", rank) && rank < kMaxRanks &&
                     !Has(other, "SequenceNumber=0OpType")) {
    Waited waited = RefusedCall(rank, other.substr(0, other.find("Collectives differ")));
    waited.is_echo = true;
    run.NoteWait(run.AccountOr({}, rank), std::move(waited), line);
  }
  std::optional<Testimony::LinkFault> fault = LinkFaultIn(text);
  if (!fault || run.IsPastTimeout()) return;
  if (speaker == nullptr) speaker = run.AccountOf(line.voice);
  // PyTorch repeats NCCL's last warning, without a prefix.
  if (speaker == nullptr && !(fault->is_hardware && run.has_link_fault))
    speaker = &run.AccountOr(line.voice);
  if (speaker == nullptr || (speaker->link_fault && speaker->link_fault->is_hardware)) return;
  run.has_link_fault |= fault->is_hardware;
  fault->quote = run.QuoteOf(line);
  speaker->link_fault = std::move(fault);
}

void ReadFailureLine(Run& run, const Line& line) {
  std::optional<Waited> waited = WaitEndedBy("", line.text);
  // A job may catch the loss of a peer, as at its end. Source code has no digits in these places.
  const bool is_told = waited && (waited->wait.waited > 0 || waited->wait.group_rank ||
                                  Has(line.text, "Error: ") || Has(line.text, "what():"));
  Account* speaker = nullptr;
  if (is_told) {
    speaker = &run.AccountOr(line.voice, waited->wait.group_rank);
    waited->is_echo = !line.voice.rank && !waited->wait.group_rank;
    run.NoteWait(*speaker, std::move(*waited), line);
  }
  ReadAccusations(run, line, speaker);
}

}  // namespace lockstep::logs
