#include "collector/views/run_calls.h"

#include <fmt/format.h>

#include <algorithm>

#include "collector/model/frameworks.h"
#include "collector/views/call_stream.h"
#include "collector/wording/names.h"
#include "proto/format.h"

namespace lockstep {
namespace {

constexpr size_t kMaxCallsTimedAtOnce = 16384;

// A pickle's size changes with the pids, ports and paths in it.
bool CarriesPickle(const CallSpec& spec) {
  return std::ranges::any_of(spec.site->frames, [](const Interned<Frame>& frame) {
    return frame->origin == Frame::Origin::kRuntime &&
           (frame->function.ends_with("_object") || frame->function.ends_with("_object_list"));
  });
}

// The innermost string that names what is reduced. A path or an address names where a run was.
const Label* ComparableKey(const CallSpec& spec) {
  const Site& site = *spec.site;
  for (const uint32_t index : spec.keys) {
    const Label& label = spec.labels[index];
    if (IsSetting(label, site) || label.frame >= site.frames.size()) continue;
    const std::string& text = label.text->Reveal();
    const bool is_location =
        text.starts_with('/') || text.starts_with("./") || text.find("://") != text.npos;
    return spec.in_backward || is_location || site.frames[label.frame]->loops.empty() ? nullptr
                                                                                      : &label;
  }
  return nullptr;
}

// A statement goes by its text, which stays when lines are added above it or its file is renamed.
uint64_t PlaceOf(const CallSpec& spec) {
  const uint64_t operation = Mix(0, OperationOf(spec));
  const Frame* frame = spec.site->cited();
  if (frame == nullptr) return operation;
  return frame->source.empty() ? Mix(Mix(operation, frame->function), frame->line)
                               : Mix(Mix(operation, frame->function), frame->source);
}

std::string NameCompared(const CallSpec& spec, bool is_pickle) {
  const Signature& signature = spec.signature;
  std::string text = OperationOf(spec);
  if (spec.IsBarrier()) return text;
  if (is_pickle) return text + " of an object";
  if (const std::string tensor = NameTensor(spec); !tensor.empty()) text += " " + tensor;
  if (!spec.send_counts.empty()) text += fmt::format(" of {}", Count(BytesOf(spec), "byte"));
  if (!signature.reduction.empty()) text += " " + signature.reduction;
  if (signature.root) text += fmt::format(" root {}", *signature.root);
  if (signature.captured) text += " captured";
  return text;
}

}  // namespace

const RunRecorder::Known& RunRecorder::Describe(const CallSpec& spec) {
  uint64_t arguments = Mix(spec.signature_hash, spec.shown_as);
  for (const uint64_t count : spec.send_counts) arguments = Mix(arguments, count);
  uint64_t identity = Mix(Mix(arguments, spec.site->path), spec.in_backward);
  for (const Label& label : spec.labels)
    identity = label.text ? Mix(identity, *label.text) : Mix(identity, label.source);
  for (const uint64_t size : spec.shape ? *spec.shape : std::vector<uint64_t>{})
    identity = Mix(identity, size);
  const auto [entry, is_new] = known_.try_emplace(identity);
  if (!is_new) return entry->second;

  const bool is_pickle = CarriesPickle(spec);
  const Frame* frame = spec.site->cited();
  RunCalls::Description description{.place = PlaceOf(spec),
                                    .code = frame != nullptr ? CodeOf(*frame) : CodeLine{},
                                    .arguments = NameCompared(spec, is_pickle)};
  const bool has_size = !is_pickle && !spec.IsBarrier();
  description.likeness =
      Mix(description.place, has_size ? arguments : spec.signature.root.value_or(0));
  if (const Label* key = ComparableKey(spec)) {
    description.key = key->text;
    description.likeness = Mix(description.likeness, *key->text);
  }
  if (!spec.counters.empty()) description.counter = spec.labels[spec.counters.back()].name;
  RunCalls::Place& place =
      run_.places
          .try_emplace(description.place, RunCalls::Place{description.code, OperationOf(spec)})
          .first->second;
  entry->second = {static_cast<uint32_t>(run_.descriptions.size()), has_size ? BytesOf(spec) : 0,
                   &place};
  run_.descriptions.push_back(std::move(description));
  return entry->second;
}

void RunRecorder::OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) {
  if (++run_.calls > kMaxCalls) {
    throw InputError(fmt::format(
        "a run has more than {} calls, which is too many to compare; record fewer steps or ranks",
        kMaxCalls));
  }
  const CallSpec& spec = *entered.call.spec;
  const Known& known = Describe(spec);
  ++known.place->calls;
  known.place->bytes += known.bytes;
  std::vector<RunCalls::Entry>& entries = entries_[&sequence];
  // A call that the backend refused has given its position back.
  while (!entries.empty() && entries.back().position >= position) entries.pop_back();
  entries.push_back({known.description,
                     spec.counters.empty() ? 0 : entered.call.counters[spec.counters.size() - 1],
                     entered.call_id, position});

  Clock& clock =
      clocks_.try_emplace(sequence.member->process, Clock{entered.time_us, entered.time_us})
          .first->second;
  RunCalls::Place::Time& time = known.place->times[LocalRank(sequence.member->global)];
  time.before += std::max<Micros>(entered.time_us - clock.latest_us, 0);
  clock.latest_us = std::max(clock.latest_us, entered.time_us);
  if (entered.observed) clock.unfinished[entered.call_id] = &time;
  if (clock.unfinished.size() > kMaxCallsTimedAtOnce)
    clock.unfinished.erase(clock.unfinished.begin());
}

// Each moment of a rank's time is charged once, however many of its calls overlap.
void RunRecorder::OnFinish(const Process& process, uint64_t call_id, Micros time_us) {
  const auto known = clocks_.find(&process);
  if (known == clocks_.end()) return;
  Clock& clock = known->second;
  const auto call = clock.unfinished.extract(call_id);
  if (call.empty()) return;
  call.mapped()->inside += std::max<Micros>(time_us - clock.latest_us, 0);
  clock.latest_us = std::max(clock.latest_us, time_us);
}

void RunRecorder::AddGroup(const Attempt& attempt, const Group& group) {
  RunCalls::GroupUse use{NameGroup(GroupRef(group))};
  uint64_t members = 0;
  for (const Member& member : group.members) {
    use.ranks.push_back(LocalRank(member.global));
    members = Mix(members, use.ranks.back());
  }
  for (const auto& [key, channel] : group.channels) {
    const auto& [type, sender, receiver, tag] = key;
    const std::string name = type != Channel::Type::kPair
                                 ? use.name
                                 : fmt::format("the messages from rank {} to rank {} in {}",
                                               use.ranks[sender], use.ranks[receiver], use.name);
    for (const Sequence& sequence : channel.sequences) {
      if (sequence.next == 0) continue;
      std::vector<RunCalls::Entry>& entries = entries_[&sequence];
      while (!entries.empty() && entries.back().position >= sequence.next) entries.pop_back();
      if (use.calls == 0 && !entries.empty())
        use.likeness = run_.descriptions[entries.front().description].likeness;
      use.calls += sequence.next;
      const Rank rank = LocalRank(sequence.member->global);
      run_.strands.push_back({{members, rank, type, sender, receiver, tag},
                              attempt.serial,
                              rank,
                              name,
                              std::move(entries),
                              sequence.next,
                              sequence.IsExact()});
    }
  }
  use.ranks = Sorted(std::move(use.ranks));
  if (use.calls > 0) run_.groups.push_back(std::move(use));
}

RunCalls RunRecorder::Conclude(const Model& model) {
  for (const Attempt& attempt : model.attempts) {
    std::map<uint32_t, const Group*> by_serial;
    for (const Group& group : attempt.groups) by_serial[group.serial] = &group;
    for (const Group& group : attempt.released_groups) by_serial[group.serial] = &group;
    for (const auto& [serial, group] : by_serial) AddGroup(attempt, *group);
  }
  for (const auto& [process, clock] : clocks_)
    run_.duration = std::max(run_.duration, clock.latest_us - clock.first_us);
  return std::move(run_);
}

}  // namespace lockstep
