#include "collector/guard/objection.h"

#include <algorithm>

namespace lockstep {
namespace {

Signature SignatureOf(const guard::Statement& call) {
  return {call.operation, call.count, call.dtype, call.element_bytes, call.reduction, call.root};
}

bool IsBytes(const guard::Statement& call) { return call.dtype == "uint8" || call.dtype == "int8"; }

bool IsShownAsBarrier(const guard::Statement& call) { return call.shown_as == "barrier"; }

Difference CompareStated(const guard::Statement& a, const guard::Statement& b) {
  // NCCL's barrier is an all_reduce of one number.
  if (!a.shown_as.empty() && !b.shown_as.empty() && IsShownAsBarrier(a) != IsShownAsBarrier(b))
    return Difference::kOperation;
  const Difference difference = Compare(SignatureOf(a), SignatureOf(b));
  // A member may well look at what it moves as plain bytes. An exchange's sizes are compared below.
  const bool moves_bytes = IsBytes(a) || IsBytes(b);
  if (difference == Difference::kDtype && moves_bytes && a.operation == "all_to_all" &&
      !(a.count && b.count))
    return Difference::kNone;
  if (difference != Difference::kDtypeOfEqualBytes) return difference;
  return moves_bytes ? Difference::kNone : Difference::kDtype;
}

std::optional<uint64_t> ShareOf(const guard::Statement& call, uint32_t member, bool is_received) {
  if (call.exchange.empty()) return call.count;
  const size_t members = call.exchange.size() / 2;
  if (member >= members) return std::nullopt;
  return call.exchange[member + (is_received ? members : 0)];
}

std::optional<Objection> ObjectToShares(std::span<const StatedCall> calls) {
  const auto is_ragged = [](const StatedCall& call) { return !call.statement.exchange.empty(); };
  if (std::ranges::none_of(calls, is_ragged)) return std::nullopt;
  for (const StatedCall& from : calls) {
    for (const StatedCall& to : calls) {
      const std::optional<uint64_t> sent = ShareOf(from.statement, to.rank, false);
      const std::optional<uint64_t> expected = ShareOf(to.statement, from.rank, true);
      const uint64_t sent_bytes = from.statement.element_bytes;
      const uint64_t expected_bytes = to.statement.element_bytes;
      if (!sent || !expected || sent_bytes == 0 || expected_bytes == 0 ||
          *sent * sent_bytes == *expected * expected_bytes) {
        continue;
      }
      return Objection{
          .difference = Difference::kCount,
          .shares = Objection::Shares{from.global_rank, to.global_rank, *sent, *expected}};
    }
  }
  return std::nullopt;
}

// One member may have started in a launcher's frames, and another in a spawned worker's.
bool HaveOtherLines(const guard::Statement& a, const guard::Statement& b) {
  const auto common = static_cast<ptrdiff_t>(std::min(a.lines.size(), b.lines.size()));
  return !std::equal(a.lines.begin(), a.lines.begin() + common, b.lines.begin());
}

}  // namespace

const guard::Key* KeyFrom(const guard::Statement& statement, uint64_t source) {
  const auto key = std::ranges::find(statement.keys, source, &guard::Key::source);
  return key != statement.keys.end() ? &*key : nullptr;
}

std::optional<Objection> ObjectToArguments(std::span<const StatedCall> calls) {
  const guard::Statement* reference = &calls.front().statement;
  for (const StatedCall& call : calls.subspan(1)) {
    if (const Difference difference = CompareStated(*reference, call.statement);
        difference != Difference::kNone) {
      return Objection{.difference = difference};
    }
    // Or two members that differ could both agree with one that says too little.
    if (!reference->count || IsBytes(*reference)) reference = &call.statement;
  }
  return ObjectToShares(calls);
}

std::optional<Objection> ObjectToAnyKeyOrLine(std::span<const StatedCall> calls) {
  std::map<uint64_t, std::string_view> texts;
  for (const StatedCall& call : calls) {
    for (const guard::Key& key : call.statement.keys) {
      // A recursive function has one source several times, and the innermost counts.
      if (KeyFrom(call.statement, key.source) != &key) continue;
      if (texts.try_emplace(key.source, key.text).first->second != key.text)
        return Objection{guard::Reason::kKey, Difference::kNone, key.source, key.name};
    }
  }
  const auto depth = [](const StatedCall& call) { return call.statement.lines.size(); };
  const guard::Statement& deepest = std::ranges::max_element(calls, {}, depth)->statement;
  for (const StatedCall& call : calls) {
    if (HaveOtherLines(deepest, call.statement)) return Objection{guard::Reason::kLine};
  }
  return std::nullopt;
}

bool MayBeMiscounted(std::span<const StatedCall> calls, const Objection& objection) {
  const auto differ_in = [&](uint64_t guard::Statement::*count) {
    return std::ranges::any_of(calls, [&](const StatedCall& call) {
      return call.statement.*count != calls.front().statement.*count;
    });
  };
  const auto is_exchange = [](const StatedCall& call) {
    return RulesOf(call.statement.operation).is_exchange;
  };
  return differ_in(&guard::Statement::unstated) ||
         (objection.difference == Difference::kOperation &&
          differ_in(&guard::Statement::messages) && std::ranges::any_of(calls, is_exchange));
}

}  // namespace lockstep
