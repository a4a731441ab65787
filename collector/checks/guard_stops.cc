#include "collector/checks/guard_stops.h"

#include <algorithm>

namespace lockstep {
namespace {

const Label* KeyNamed(const CallSpec& spec, const Secret& name) {
  for (const Label& label : spec.labels) {
    if (label.text && label.name == name) return &label;
  }
  return nullptr;
}

bool AreAlikeToGuard(const GuardStop& stop, const CallSpec& a, const CallSpec& b) {
  if (stop.reason == GuardStop::Reason::kLine) return a.site->path == b.site->path;
  if (stop.reason != GuardStop::Reason::kKey)
    return a.signature == b.signature && a.IsBarrier() == b.IsBarrier();
  const Label* mine = KeyNamed(a, stop.key_name);
  const Label* theirs = KeyNamed(b, stop.key_name);
  return mine == nullptr || theirs == nullptr ? mine == theirs : mine->text == theirs->text;
}

Diagnosis ExplainGuardStop(const Channel& channel) {
  const GuardStop& stop = *channel.guard_stop;
  std::optional<Blame> blame = AssignBlame(
      channel, stop.position,
      [&](const CallSpec& a, const CallSpec& b) { return AreAlikeToGuard(stop, a, b); });
  StoppedCall stopped{GroupRef(*channel.group), stop.reason};
  if (blame) {
    const Dispute::Calls& at = stopped.calls.emplace(blame->calls).disputes.front().at_position;
    if (stop.reason == GuardStop::Reason::kKey && at.suspect && at.reference) {
      stopped.suspect_key = KeyNamed(at.suspect->spec(), stop.key_name);
      stopped.reference_key = KeyNamed(at.reference->spec(), stop.key_name);
    }
  }
  Diagnosis diagnosis(blame ? blame->calls.kind() : Kind::kMismatch, Severity::kError,
                      Grounds::kProved, Layer::kCalls, std::move(stopped));
  diagnosis.id = channel.id;
  diagnosis.began_at = diagnosis.order = stop.seen_at;
  diagnosis.concerns.groups = {channel.group->serial};
  diagnosis.explains.positions = {
      {channel.id, blame ? blame->calls.disputes.front().start : stop.position}};
  if (blame) {
    diagnosis.culprits = std::move(blame->culprits);
    diagnosis.waiting = std::move(blame->waiting);
  }
  return diagnosis;
}

}  // namespace

Diagnoses GuardStopsCheck::Run(const CheckInput& input) {
  Diagnoses found;
  for (const Channel* channel : input.attempt.notable) {
    const GuardStop* stop = channel->guard_stop.get();
    if (stop == nullptr || (channel->divergence && channel->IsChecked() &&
                            channel->divergence->position <= stop->position)) {
      continue;
    }
    const auto has_arrived = [&](const Sequence& each) { return each.next > stop->position; };
    const size_t arrivals = std::ranges::count_if(channel->sequences, has_arrived);
    Explained& explained = explained_[channel->id];
    if (!explained.diagnosis || explained.position != stop->position ||
        explained.arrivals != arrivals) {
      explained = {stop->position, arrivals, ExplainGuardStop(*channel)};
    }
    Diagnosis& diagnosis = found.emplace_back(*explained.diagnosis);
    for (const Member& member : channel->group->members) {
      if (member.process != nullptr) diagnosis.explains.processes.push_back(member.process->id);
    }
    diagnosis.awaits_members = arrivals < channel->sequences.size();
    diagnosis.is_held_back = diagnosis.awaits_members &&
                             !input.HasHeardOut(stop->seen_at, thresholds::kWaitForUnequalCalls);
  }
  return found;
}

}  // namespace lockstep
