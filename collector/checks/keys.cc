#include "collector/checks/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/checks/advice.h"
#include "collector/checks/blame.h"
#include "collector/checks/describe.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// A missing key usually leads to unequal calls within the step, and that error says it all.
constexpr Micros kWaitForError = 200 * kMillisecond;
constexpr uint64_t kCallsThatTell = 64;

struct KeyHolders {
  const Track* track = nullptr;
  std::string key;
  Ranks ranks;
};

// The two commonest keys at a position.
std::vector<KeyHolders> CommonestKeys(const Channel& channel, uint64_t position, uint64_t source) {
  std::map<std::string_view, KeyHolders> by_key;
  for (const Track& track : channel.tracks) {
    const Call* call = track.At(position);
    if (const Label* key = call == nullptr ? nullptr : call->spec->KeyFrom(source)) {
      by_key.try_emplace(*key->text, KeyHolders{&track, *key->text})
          .first->second.ranks.push_back(track.seat->global);
    }
  }
  std::vector<KeyHolders> keys;
  for (auto& [key, holders] : by_key) {
    keys.push_back({holders.track, holders.key, Sorted(std::move(holders.ranks))});
  }
  std::ranges::stable_sort(keys, std::greater{},
                           [](auto& holders) { return holders.ranks.size(); });
  keys.resize(std::min<size_t>(keys.size(), 2));
  return keys;
}

std::optional<Finding> Explain(const Channel& channel, uint64_t source_id,
                               const KeySource& source) {
  const uint64_t position = *source.differs_at;
  const std::vector<KeyHolders> keys = CommonestKeys(channel, position, source_id);
  if (keys.size() < 2) return std::nullopt;
  const Call& call = *keys[0].track->At(position);
  // A string that had only ever had one value, and now has another on another path through the
  // program, more likely says why a branch was taken than what is reduced.
  const bool marks_branch =
      !source.has_varied &&
      call.spec->site->place != keys[1].track->At(position)->spec->site->place;
  if (!source.trusted() || marks_branch) {
    Finding note{.kind = Kind::kMismatch, .severity = Severity::kNote};
    note.summary = fmt::format("{} {} in the {} at {}: '{}' on {}, '{}' on {}",
                               call.spec->KeyFrom(source_id)->name,
                               source.trusted() ? "differs between ranks"
                                                : "has differed between ranks from the first step",
                               OperationOf(*call.spec), Where(call), keys[0].key,
                               NameRanks(keys[0].ranks), keys[1].key, NameRanks(keys[1].ranks));
    note.advice = advice::kPrivateKeys;
    for (const KeyHolders& holders : keys) Cite(note, holders.ranks, *holders.track->At(position));
    return note;
  }

  std::optional<Finding> warning =
      Blame(channel, position, [&](const CallSpec& a, const CallSpec& b) {
        const Label* mine = a.KeyFrom(source_id);
        const Label* theirs = b.KeyFrom(source_id);
        return mine == nullptr || theirs == nullptr ? mine == theirs : mine->text == theirs->text;
      });
  if (!warning) return std::nullopt;
  warning->severity = Severity::kWarning;
  warning->waiting.clear();
  if (warning->kind == Kind::kSkipped || warning->kind == Kind::kExtra) {
    warning->summary += fmt::format(", so '{}' was paired with '{}'", keys[0].key, keys[1].key);
  }
  warning->details.emplace_back(
      "The calls match in size and dtype, so nothing hangs: values of different keys are "
      "combined.");
  return warning;
}

}  // namespace

void KeyCheck::Run(Round& round) {
  const auto& differing = round.attempt.differing_keys;
  explained_.resize(differing.size());
  std::set<std::pair<Severity, std::string>> said;
  for (size_t index = 0; index < differing.size(); ++index) {
    const auto [channel, source_id] = differing[index];
    const KeySource& source = channel->key_sources.at(source_id);
    Explained& explained = explained_[index];
    if (!explained.is_final) {
      if (auto finding = Explain(*channel, source_id, source))
        explained.finding = std::move(finding);
      explained.is_final =
          !source.trusted() || channel->settled > *source.differs_at + kCallsThatTell;
    }
    if (!explained.finding || !channel->IsChecked() ||
        !round.HasHeardOut(source.differs_since, kWaitForError)) {
      continue;
    }
    Finding finding = *explained.finding;
    const bool has_led_to_error =
        round.drift_began.contains(channel) && round.drift_began.at(channel) <= *source.differs_at;
    if (has_led_to_error || finding.sites.empty() ||
        !said.emplace(finding.severity, Where(finding.sites.front().code)).second) {
      continue;
    }
    finding.began_at = source.differs_since;
    if (source.trusted()) finding.count = source.disagreements;
    round.Claim(fmt::format("keys {}", index), std::move(finding));
  }
}

}  // namespace lockstep
