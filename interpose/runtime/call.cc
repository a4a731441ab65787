#include "interpose/runtime/call.h"

#include <cstring>

namespace lockstep {

[[gnu::hot]] void Call::SetOrigin(const Origin& origin) {
  CallFacts& facts = event_.facts;
  facts.thread = origin.thread;
  facts.in_backward = origin.in_backward;
  facts.site = origin.site.site;
  facts.label_count = origin.site.label_count;
  facts.text_mask = origin.site.text_mask;
  std::memcpy(facts.label_names, origin.site.label_names, sizeof facts.label_names);
  std::memcpy(label_values_, origin.site.label_values, sizeof label_values_);
}

[[gnu::hot]] void Call::Enter(Group& group, uint64_t number, const void* work,
                              std::span<const uint64_t> details) {
  CallFacts& facts = event_.facts;
  facts.group = group.id();
  facts.dimensions = shape_.dimensions;
  if (facts.operation == Operation::kAllToAll) facts.exchange_members = details.size() / 2;
  counter_ = group.Counter(facts);
  if (counter_ != nullptr) [[likely]] {
    event_.position = counter_->fetch_add(1, std::memory_order_relaxed);
  } else if (facts.channel != ChannelType::kUnmatched) {
    facts.channel = ChannelType::kUnmatched;
    facts.tag = 0;
    group.session().PostLimitation(
        "A group has used thousands of tags, so sends and receives with further tags are not "
        "matched.");
  }
  event_.call = number;
  event_.work = reinterpret_cast<uintptr_t>(work);
  event_.time_ns = NowNs();
  const size_t dimensions = shape_.dimensions == kNoShape ? 0 : shape_.dimensions;
  group.session().events().Write(
      event_, {{label_values_, facts.label_count}, {shape_.sizes, dimensions}, details});
  group.session().shared().WakeSender();
}

void Call::Settle(Session& session, Outcome outcome) {
  session.events().Write(CallSettled{number(), NowNs(), outcome});
  if (outcome != Outcome::kRejected) return;
  if (counter_ != nullptr) --*counter_;
  ++session.shared().rejections;
}

}  // namespace lockstep
