#include "collector/views/call_stream.h"

#include <algorithm>
#include <numeric>

#include "collector/model/frameworks.h"
#include "collector/wording/names.h"

namespace lockstep {
namespace {

constexpr size_t kMaxCachedFacts = 16384;
constexpr size_t kMaxUnfinishedPerProcess = 16384;

uint64_t IdentityOf(const CallSpec& spec) {
  uint64_t hash = Mix(Mix(spec.signature_hash, spec.site->path), spec.shown_as);
  hash = Mix(Mix(hash, BytesOf(spec)), spec.in_backward);
  if (const Frame* frame = spec.site->cited()) hash = Mix(Mix(hash, frame->file), frame->source);
  if (spec.shape) {
    for (const uint64_t size : *spec.shape) hash = Mix(hash, size);
  }
  for (const Label& label : spec.labels) {
    hash = Mix(hash, label.source);
    if (label.text) hash = Mix(hash, *label.text);
  }
  return Mix(hash, spec.shape.has_value());
}

// A string from further out, and not from a loop, is more likely a setting than what is reduced.
std::string KeyOf(const CallSpec& spec) {
  const Site& site = *spec.site;
  const auto innermost = std::ranges::find_if(spec.keys, [&](uint32_t index) {
    return spec.labels[index].role == Label::Role::kVariable &&
           !IsSetting(spec.labels[index], site);
  });
  if (innermost == spec.keys.end() || spec.in_backward) return "";
  const Label& label = spec.labels[*innermost];
  if (site.cited() == nullptr || label.frame >= site.frames.size()) return "";
  const bool is_near = label.frame <= site.cited_index || !site.frames[label.frame]->loops.empty();
  return is_near ? label.text->Reveal() : "";
}

}  // namespace

std::optional<Rank> SeenCall::peer() const {
  const Channel& channel = *sequence->channel;
  if (channel.type != Channel::Type::kPair) return std::nullopt;
  const bool sends = sequence == &channel.sequences[Channel::kSender];
  const Member* other = channel.sequences[sends ? Channel::kReceiver : Channel::kSender].member;
  if (!sends && other == sequence->member && other->receives_from_anyone) return std::nullopt;
  return other->global;
}

CitedSite::Labels SeenCall::Labels() const {
  return Redactor().Labels(LabelsOf(facts->labels, counters));
}

std::string_view NameOf(SeenCall::State state) {
  constexpr std::array<std::string_view, 5> kNames{"finished", "pending", "failed", "captured",
                                                   "unknown"};
  return kNames[static_cast<size_t>(state)];
}

uint64_t BytesOf(const CallSpec& spec) {
  if (spec.signature.count) return spec.signature.bytes();
  return std::accumulate(spec.send_counts.begin(), spec.send_counts.end(), uint64_t{0}) *
         spec.signature.element_bytes;
}

std::shared_ptr<const CallFacts> CallStream::FactsOf(const CallSpec& spec) {
  if (facts_.size() >= kMaxCachedFacts) facts_.clear();
  std::shared_ptr<const CallFacts>& cached = facts_[IdentityOf(spec)];
  if (cached) return cached;
  CallFacts facts{.operation = OperationOf(spec),
                  .signature = spec.signature,
                  .shape = spec.shape,
                  .tensor = OperationOf(spec) == "barrier" ? "" : NameTensor(spec),
                  .bytes = BytesOf(spec),
                  .in_backward = spec.in_backward,
                  .labels = spec.labels,
                  .key = KeyOf(spec),
                  .likeness = Mix(spec.signature_hash, spec.site->path)};
  if (const Frame* frame = spec.site->cited()) facts.code = CodeOf(*frame);
  for (const uint32_t index : spec.site->own) {
    const Frame& frame = *spec.site->frames[index];
    if (index > spec.site->cited_index && frame.origin == Frame::Origin::kUser)
      facts.callers.push_back(CodeOf(frame));
  }
  if (spec.rules.reduces && spec.signature.reduction.empty()) facts.signature.reduction = "unknown";
  edit_(facts);
  return cached = std::make_shared<const CallFacts>(std::move(facts));
}

void CallStream::OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) {
  SeenCall call{.facts = FactsOf(*entered.call.spec),
                .sequence = &sequence,
                .position = position,
                .call_id = entered.call_id,
                .counters = entered.call.counters,
                .entered_us = entered.time_us,
                .ended_us = entered.time_us,
                .stream = entered.stream};
  if (call.facts->signature.captured) call.state = SeenCall::State::kCaptured;
  if (!entered.observed || call.facts->signature.captured) return sink_(call);
  auto& unfinished = unfinished_[sequence.member->process];
  unfinished.emplace_hint(unfinished.end(), entered.call_id, std::move(call));
  if (unfinished.size() > kMaxUnfinishedPerProcess)
    sink_(unfinished.extract(unfinished.begin()).mapped());
}

void CallStream::OnFinish(const Process& process, uint64_t call_id, Micros time_us) {
  const auto node = unfinished_[&process].extract(call_id);
  if (node.empty()) return;
  SeenCall& call = node.mapped();
  call.state = SeenCall::State::kFinished;
  call.ended_us = std::max(call.entered_us, time_us);
  sink_(call);
}

void CallStream::Conclude(const Model& model) {
  for (const Process& process : model.processes) {
    auto& unfinished = unfinished_[&process];
    for (const PendingCall& pending : process.pending) {
      const auto found = unfinished.find(pending.call_id);
      if (found == unfinished.end() || !pending.observed) continue;
      SeenCall& call = found->second;
      call.state = pending.failed_us ? SeenCall::State::kFailed : SeenCall::State::kPending;
      call.ended_us = std::max(call.entered_us, pending.failed_us.value_or(process.now_us));
    }
    for (const auto& [call_id, call] : unfinished) sink_(call);
    unfinished.clear();
  }
}

}  // namespace lockstep
