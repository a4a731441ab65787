#include "collector/checks/keys.h"

#include <algorithm>

namespace lockstep {
namespace {

std::vector<KeyHolders> TwoCommonestKeys(const Channel& channel, uint64_t position,
                                         uint64_t source) {
  std::map<Secret, Side> by_key;
  for (const Sequence& sequence : channel.sequences) {
    const Call* call = sequence.At(position);
    if (const Label* key = call == nullptr ? nullptr : call->spec->KeyFrom(source)) {
      by_key.try_emplace(*key->text, Side{{}, &sequence})
          .first->second.ranks.push_back(sequence.member->global);
    }
  }
  std::vector<Side> sides;
  for (auto& [key, side] : by_key) sides.push_back(std::move(side));
  std::ranges::stable_sort(sides, std::greater{}, [](auto& side) { return side.ranks.size(); });
  std::vector<KeyHolders> keys;
  for (size_t i = 0; sides.size() >= 2 && i < 2; ++i) {
    const CallRef call = *CallRef::At(*sides[i].sequence, position);
    keys.push_back({Sorted(std::move(sides[i].ranks)), call, call.spec().KeyFrom(source)});
  }
  return keys;
}

std::optional<Diagnosis> ExplainKeys(const Channel& channel, uint64_t source,
                                     const KeySource::Disagreement& disagreement, bool is_suspect) {
  const std::vector<KeyHolders> keys = TwoCommonestKeys(channel, disagreement.position, source);
  if (keys.empty()) return std::nullopt;
  if (!is_suspect) {
    Diagnosis note(Kind::kMismatch, Severity::kNote, Grounds::kInferred, Layer::kAdvice,
                   PrivateKeys{keys, disagreement.had_agreed});
    note.merges_as = keys[0].call.site().CitedLine();
    return note;
  }
  std::optional<Blame> blame =
      AssignBlame(channel, disagreement.position, [&](const CallSpec& a, const CallSpec& b) {
        const Label* mine = a.KeyFrom(source);
        const Label* theirs = b.KeyFrom(source);
        return mine == nullptr || theirs == nullptr ? mine == theirs : mine->text == theirs->text;
      });
  if (!blame) return std::nullopt;
  Diagnosis warning(blame->calls.kind(), Severity::kWarning, Grounds::kInferred, Layer::kAdvice,
                    UnequalKeys{keys, blame->calls});
  warning.culprits = std::move(blame->culprits);
  warning.merges_as = keys[0].call.site().CitedLine();
  return warning;
}

}  // namespace

Diagnoses KeysCheck::Run(const CheckInput& input) {
  Diagnoses found;
  for (const Channel* channel : input.attempt.notable) {
    if (!channel->has_differing_keys || !channel->IsChecked()) continue;
    for (const auto& [source_id, source] : channel->key_sources) {
      for (const bool is_suspect : {false, true}) {
        const auto& disagreement = is_suspect ? source.suspect : source.harmless;
        if (!disagreement) continue;
        const uint64_t id = Mix(Mix(channel->id, source_id), is_suspect);
        Explained& explained = explained_[id];
        if (!explained.is_final) {
          if (auto diagnosis = ExplainKeys(*channel, source_id, *disagreement, is_suspect))
            explained.diagnosis = std::move(diagnosis);
          explained.is_final =
              !disagreement->had_agreed ||
              channel->compared > disagreement->position + thresholds::kCallsPastDifferentKey;
        }
        if (!explained.diagnosis ||
            !input.HasHeardOut(disagreement->seen_at, thresholds::kWaitForUnequalCalls)) {
          continue;
        }
        Diagnosis& diagnosis = found.emplace_back(*explained.diagnosis);
        diagnosis.id = id;
        diagnosis.began_at = diagnosis.order = disagreement->seen_at;
        if (disagreement->had_agreed) diagnosis.count = disagreement->runs;
        diagnosis.concerns.positions = {{channel->id, disagreement->position}};
      }
    }
  }
  return found;
}

}  // namespace lockstep
