#include "collector/guard/key_memory.h"

#include <algorithm>

namespace lockstep {
namespace {

// Ranks that each draw a task or a shard can agree once or twice by chance.
constexpr uint32_t kAgreementsOfKey = 2;
constexpr uint32_t kAgreementsOfVariable = 4;
constexpr uint32_t kAgreementsOfKeyBesidePairs = 3;
constexpr size_t kMaxRememberedKeys = 65536;

uint64_t HashOfText(const guard::Key& key) { return Mix(1, key.text); }

bool SumsReals(const guard::Statement& call) {
  const bool sums =
      call.reduction == "sum" || call.reduction == "avg" || call.reduction == "premul_sum";
  return sums && (call.dtype.find("float") != call.dtype.npos || call.dtype.starts_with("complex"));
}

template <typename Holders>
bool AllAgree(const Holders& holders) {
  return std::ranges::all_of(holders, [&](const auto& holder) {
    return holder.second->text == holders.front().second->text;
  });
}

}  // namespace

std::map<uint64_t, KeyMemory::Holders> KeyMemory::HoldersBySource(
    std::span<const StatedCall> calls) {
  std::map<uint64_t, Holders> holders;
  for (const StatedCall& call : calls) {
    for (const guard::Key& key : call.statement.keys) {
      if (!key.is_context && KeyFrom(call.statement, key.source) == &key)
        holders[key.source].emplace_back(&call, &key);
    }
  }
  return holders;
}

std::optional<Objection> KeyMemory::Object(std::span<const StatedCall> calls) const {
  std::optional<Objection> objection;
  ptrdiff_t innermost = PTRDIFF_MAX;
  for (const auto& [id, holders] : HoldersBySource(calls)) {
    const auto source = sources_.find(id);
    if (source == sources_.end() || AllAgree(holders) || !IsBreach(source->second, holders))
      continue;
    const auto [call, key] = holders.front();
    if (const ptrdiff_t depth = key - call->statement.keys.data(); depth < innermost) {
      innermost = depth;
      objection = {guard::Reason::kKey, Difference::kNone, id, key->name};
    }
  }
  return objection ? objection : ObjectToCrossedLoops(calls);
}

// A member that lacks the last key of one loop has gone on to the first of the next.
std::optional<Objection> KeyMemory::ObjectToCrossedLoops(std::span<const StatedCall> calls) const {
  const guard::Statement* first = nullptr;
  for (const StatedCall& stated : calls) {
    const guard::Statement& call = stated.statement;
    if (call.keys.empty() || call.keys.front().is_context || !SumsReals(call)) continue;
    const guard::Key& key = call.keys.front();
    const auto source = sources_.find(key.source);
    if (source == sources_.end() || !source->second.has_varied ||
        source->second.agreements < kAgreementsOfVariable || !WasAgreed(source->second, key)) {
      continue;
    }
    if (first == nullptr) first = &call;
    const guard::Key& other = first->keys.front();
    // Two helpers may be given one name, under other variables.
    const auto has_text = [](const guard::Statement& each, const std::string& text) {
      return std::ranges::count(each.keys, text, &guard::Key::text) > 0;
    };
    if (other.source != key.source && !has_text(call, other.text) && !has_text(*first, key.text))
      return Objection{guard::Reason::kKey, Difference::kNone, key.source, key.name};
  }
  return std::nullopt;
}

bool KeyMemory::WasAgreed(const Source& source, const guard::Key& key) {
  const auto history = source.keys.find(HashOfText(key));
  return !source.is_private && history != source.keys.end() &&
         history->second.agreements >=
             (source.has_pairs ? kAgreementsOfKeyBesidePairs : kAgreementsOfKey);
}

bool KeyMemory::IsBreach(const Source& source, const Holders& holders) {
  const auto was_agreed = [&](const auto& holder) { return WasAgreed(source, *holder.second); };
  if (std::ranges::none_of(holders, was_agreed)) return false;
  const guard::Statement& first = holders.front().first->statement;
  const guard::Key& key = *holders.front().second;
  if (key.names_tensor && !first.reduction.empty()) return true;
  if (source.agreements < kAgreementsOfVariable) return false;

  // A string may also give the reason for a vote. Such a one seldom changes, comes from another
  // branch when it does, and is not summed as a real number.
  const bool on_one_path = std::ranges::all_of(
      holders, [&](const auto& holder) { return holder.first->statement.lines == first.lines; });
  if (source.has_varied) return on_one_path || SumsReals(first);
  return on_one_path && SumsReals(first) && &key == first.keys.data();
}

void KeyMemory::Learn(std::span<const StatedCall> calls) {
  for (const auto& [id, holders] : HoldersBySource(calls)) {
    if (holders.size() < 2 || (remembered_ >= kMaxRememberedKeys && !sources_.contains(id)))
      continue;
    Source& source = sources_[id];
    if (source.is_private) continue;
    if (!AllAgree(holders)) {
      LearnPairing(source, holders);
    } else if (holders.size() == calls.size()) {
      LearnAgreement(source, holders);
    }
  }
}

KeyMemory::KeyHistory* KeyMemory::HistoryOf(Source& source, uint64_t key) {
  if (const auto known = source.keys.find(key); known != source.keys.end()) return &known->second;
  if (remembered_ >= kMaxRememberedKeys) return nullptr;
  ++remembered_;
  return &source.keys[key];
}

void KeyMemory::LearnAgreement(Source& source, const Holders& holders) {
  const auto [call, key] = holders.front();
  const uint64_t text = HashOfText(*key);
  const uint64_t step = Mix(1, call->statement.step);
  // The many calls of one step under one key are one agreement.
  if (!key->names_tensor && text == source.last_key && step == source.last_step) return;
  source.has_varied |= source.agreements > 0 && text != source.last_key;
  source.last_key = text;
  source.last_step = step;
  source.agreements += source.agreements < UINT32_MAX;
  if (KeyHistory* history = HistoryOf(source, text)) {
    history->agreements += history->agreements < UINT32_MAX;
    source.is_private = history->pairing != 0;
  }
}

void KeyMemory::LearnPairing(Source& source, const Holders& holders) {
  uint64_t pairing = 0;
  for (const auto& [call, key] : holders) pairing += Mix(HashOfText(*key), call->rank);
  source.has_pairs = true;
  for (const auto& [call, key] : holders) {
    KeyHistory* history = HistoryOf(source, HashOfText(*key));
    source.is_private |= history == nullptr || history->agreements > 0 ||
                         (history->pairing != 0 && history->pairing != pairing);
    if (history != nullptr) history->pairing = pairing;
  }
}

}  // namespace lockstep
