#include "interpose/sender/call_kinds.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "interpose/ring/spelling.h"

namespace lockstep {
namespace {

constexpr size_t kMaxKindBytes = size_t{3} << 20;
constexpr size_t kTableBytesPerKind = 256;

void SetDtype(Dtype dtype, pb::CallKind& kind) {
  auto [name, bytes] = SpellDtype(dtype);
  kind.set_dtype(std::move(name));
  kind.set_element_bytes(bytes);
}

template <typename T>
void AppendBytes(std::string& key, std::span<const T> items) {
  key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

std::span<const uint64_t> TakeFront(std::span<const uint64_t>& words, size_t count) {
  const auto front = words.first(std::min(count, words.size()));
  words = words.subspan(front.size());
  return front;
}

}  // namespace

pb::Channel ChannelOf(const CallFacts& facts) {
  pb::Channel channel;
  channel.set_group(facts.group);
  channel.set_type(static_cast<pb::Channel::Type>(facts.channel));
  channel.set_peer(facts.peer);
  channel.set_tag(facts.tag);
  return channel;
}

uint64_t CallKinds::Enter(const Entered& call, std::span<const uint64_t> tail, uint64_t time_us) {
  const auto labels = TakeFront(tail, std::min<size_t>(call.facts.label_count, kMaxLabels));
  key_.clear();
  AppendBytes(key_, std::span(&call.facts, 1));
  AppendBytes(key_, tail);
  for (size_t i = 0; i < labels.size(); ++i) {
    if ((call.facts.text_mask >> i & 1) != 0) AppendBytes(key_, labels.subspan(i, 1));
  }
  auto kind = kinds_.find(key_);
  if (kind == kinds_.end()) kind = kinds_.emplace(key_, Define(call.facts, labels, tail)).first;

  int64_t integers[kMaxLabels];
  size_t count = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    if ((kind->second.integer_labels >> i & 1) != 0) integers[count++] = labels[i];
  }
  return encoder_.Enter(kind->second.id, call.position, time_us, {integers, count});
}

CallKinds::Kind CallKinds::Define(const CallFacts& facts, std::span<const uint64_t> labels,
                                  std::span<const uint64_t> sizes) {
  pb::CallKind kind;
  *kind.mutable_channel() = ChannelOf(facts);
  kind.set_operation(NameOf(facts.operation, kOperations));
  if (facts.count != kNoCount) kind.set_count(facts.count);
  SetDtype(facts.dtype, kind);
  kind.set_reduction(NameOf(facts.reduction, kReductions));
  if (facts.root != kNoRoot) kind.set_root(facts.root);
  kind.set_shown_as(NameOf(facts.shown_as, kOperations));
  kind.set_in_backward(facts.in_backward);
  kind.set_thread(facts.thread);
  kind.set_stream(facts.stream);
  kind.set_launched_with_previous(facts.launched_with_previous);
  kind.set_completion(static_cast<pb::CallKind::Completion>(facts.completion));

  const auto fill = [&sizes](auto* field, size_t count) {
    for (const uint64_t size : TakeFront(sizes, count)) field->Add(size);
  };
  if (facts.dimensions != kNoShape) fill(kind.mutable_shape()->mutable_sizes(), facts.dimensions);
  fill(kind.mutable_send_counts(), facts.exchange_members);
  fill(kind.mutable_receive_counts(), facts.exchange_members);
  if (facts.operation == Operation::kGraphLaunch && sizes.size() == 3) {
    kind.mutable_graph()->set_fingerprint(sizes[0]);
    kind.mutable_graph()->set_bytes(sizes[1]);
    kind.mutable_graph()->set_ordinal(sizes[2]);
  }

  const auto [site, is_new] = sites_.try_emplace(facts.site);
  if (is_new) site->second = encoder_.DefineSite(stacks_.OutlinedFramesOf(facts.site));
  kind.set_site(site->second);
  stacks_.AddHandled(facts.site, kind);
  CapturedSite captured{
      .site = facts.site, .label_count = facts.label_count, .text_mask = facts.text_mask};
  std::ranges::copy(facts.label_names, captured.label_names);
  std::ranges::copy(labels, captured.label_values);
  const uint32_t integer_labels = stacks_.AddLabels(captured, *kind.mutable_labels());

  bytes_ += kTableBytesPerKind + key_.size() + kind.SpaceUsedLong();
  return {encoder_.DefineKind(std::move(kind)), integer_labels};
}

bool CallKinds::full() const { return bytes_ > kMaxKindBytes; }

void CallKinds::Forget() {
  kinds_.clear();
  sites_.clear();
  bytes_ = 0;
  encoder_.ForgetDefinitions();
}

}  // namespace lockstep
