#include "collector/diagnosis/references.h"

#include <set>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

constexpr size_t kLastCallsKept = 3;
constexpr uint64_t kNeighboursSearched = 512;

struct Variation {
  size_t calls = 0;
  size_t changes = 0;
};

Variation VariationOf(const Label& key, const Sequence& sequence) {
  Variation variation;
  const Label* previous = &key;
  // A framework may make several calls for one value, such as a barrier, a sum and a count.
  std::set<uint64_t> paths_of_value;
  const uint64_t end = sequence.end_kept();
  for (uint64_t at = end - std::min(end - sequence.first_kept(), kNeighboursSearched); at < end;
       ++at) {
    const CallSpec& spec = *sequence.At(at)->spec;
    const Label* label = spec.KeyFrom(key.source);
    if (label == nullptr) continue;
    if (std::exchange(previous, label)->text != label->text) {
      ++variation.changes;
      paths_of_value.clear();
    }
    const bool begins_value = paths_of_value.empty();
    if (!paths_of_value.insert(spec.site->path).second || begins_value ||
        !IsFrameworks(*label, *spec.site)) {
      ++variation.calls;
    }
  }
  return variation;
}

// As in `self.log("loss", value)`, which the framework turns into a reduction.
bool IsWrittenAtCitedLine(const Label& key, const CallSpec& spec) {
  const std::string& source = spec.site->cited()->source;
  const std::string& text = key.text->Reveal();
  return (spec.IsBarrier() || spec.shown() == "all_reduce") && key.frame < spec.site->cited_index &&
         (source.find('"' + text + '"') != source.npos ||
          source.find('\'' + text + '\'') != source.npos);
}

const Label* TellingKey(const CallSpec& spec, const Sequence& sequence) {
  if (const Label* module = spec.LabelAs(Label::Role::kModule)) return module;
  if (spec.in_backward) return nullptr;
  const Site& site = *spec.site;
  const Label* varying = nullptr;
  size_t most_changes = 0;
  const Label* lone = nullptr;
  for (const uint32_t index : spec.keys) {
    const Label& key = spec.labels[index];
    if (key.frame >= site.frames.size() || key.IsList() || IsSetting(key, site)) continue;
    // The user knows a framework's key best in the form in which they passed it.
    if (varying != nullptr && (!IsFrameworks(*varying, site) || key.frame > site.cited_index))
      break;
    const Variation variation = VariationOf(key, sequence);
    if (variation.changes > 0 && variation.changes >= most_changes &&
        thresholds::kCallsPerChangeOfKey * variation.changes + 1 >= variation.calls) {
      varying = &key;
      most_changes = variation.changes;
    }
    if (lone != nullptr || variation.changes > 0) continue;
    const bool is_in_loop = !site.frames[key.frame]->loops.empty();
    const bool is_first_of_its_kind = variation.calls <= 1 && !IsFrameworks(key, site);
    if ((key.frame == site.own.front() && (is_in_loop || is_first_of_its_kind)) ||
        IsWrittenAtCitedLine(key, spec)) {
      lone = &key;
    }
  }
  return varying != nullptr ? varying : lone;
}

}  // namespace

CallRef::CallRef(Call made, const Sequence& sequence)
    : call(std::move(made)), key(TellingKey(spec(), sequence)), root(spec().signature.root) {
  const Channel& channel = *sequence.channel;
  if (root && *root < channel.group->members.size()) root = channel.group->members[*root].global;
  if (channel.type != Channel::Type::kPair) return;
  const bool sends = &sequence == &channel.sequences[Channel::kSender];
  const Member& other = *channel.sequences[sends ? Channel::kReceiver : Channel::kSender].member;
  peer = other.global;
  direction = &other == sequence.member && other.receives_from_anyone ? Direction::kFromAnyone
              : sends                                                 ? Direction::kTo
                                                                      : Direction::kFrom;
}

std::optional<CallRef> CallRef::At(const Sequence& sequence, uint64_t position) {
  const Call* call = sequence.At(position);
  return call == nullptr ? std::nullopt : std::optional(CallRef(*call, sequence));
}

Location::Location(const Process& of) : process(of), stopped(of.stopped) {
  // A stopped process cannot give its own stack, but it can be read from outside.
  if (const ThreadStack* thread = stopped && !of.watch ? nullptr : of.MainStack()) {
    main_thread = *thread;
    return;
  }
  for (auto call = of.recent.end() - std::min(of.recent.size(), kLastCallsKept);
       call != of.recent.end(); ++call) {
    last_calls.emplace_back(*call);
  }
}

}  // namespace lockstep
