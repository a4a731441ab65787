// Loading a process's state all at once is several times quicker than missing call by call.
#include "collector/sources/records/stream_reader.h"

namespace lockstep {
namespace {

constexpr size_t kMostKindsPrefetched = 64;
constexpr size_t kMostSequencesPrefetched = 32;
constexpr size_t kMostCallsPrefetched = 64;

template <typename T>
void PrefetchAll(const std::vector<T>& items, size_t most) {
  PrefetchBytes(items.data(), std::min(items.size(), most) * sizeof(T));
}

void PrefetchUpTo(const void* start, const void* end) {
  PrefetchBytes(start, static_cast<const char*>(end) - static_cast<const char*>(start));
}

void PrefetchChannel(const Sequence& sequence, size_t calls) {
  PrefetchUpTo(sequence.channel, &sequence.channel->key_sources);
  if (sequence.loop_watch) __builtin_prefetch(sequence.loop_watch.get(), 1);
  if (!sequence.own.empty()) sequence.own.Prefetch(sequence.own.size(), calls);
}

void PrefetchCalls(const Sequence& sequence, size_t calls) {
  const Channel& channel = *sequence.channel;
  channel.shared.Prefetch(sequence.next, calls);
  channel.arrivals.Prefetch(sequence.next, calls);
  if (channel.type != Channel::Type::kPair) return;
  for (const Sequence& end : channel.sequences) __builtin_prefetch(&end.next);
  __builtin_prefetch(&channel.group->has_exchanges);
}

}  // namespace

void StreamReader::Prefetch(int stage) {
  if (stage == 0) return PrefetchBytes(this, sizeof *this);
  if (!facts_) return;
  const Process& process = facts_->process();
  if (stage == 1) {
    PrefetchUpTo(&process, &process.watch);
    __builtin_prefetch(&process.end);
    if (deferred_) PrefetchAll(deferred_->open, deferred_->open.capacity());
    PrefetchAll(kinds_, kMostKindsPrefetched);
    return PrefetchAll(used_, used_.size());
  }
  // Its sequences are not needed, or are too many, or may be gone.
  if (deferred_ || used_.size() > kMostSequencesPrefetched || process.end ||
      process.released_groups != released_groups_)
    return;
  if (stage == 2) {
    process.recent.Prefetch(0, std::min(process.recent.size(), kMostCallsPrefetched));
    process.pending.Prefetch(0, process.pending.size());
  }
  for (UsedSequence& used : used_) {
    const Sequence& sequence = *used.sequence;
    if (stage == 2) {
      PrefetchBytes(&sequence, sizeof sequence);
    } else if (stage == 3) {
      const uint64_t calls = sequence.next - std::exchange(used.next, sequence.next);
      used.calls_per_batch = std::clamp<uint64_t>(calls, 1, kMostCallsPrefetched);
      PrefetchChannel(sequence, used.calls_per_batch);
    } else {
      PrefetchCalls(sequence, used.calls_per_batch);
    }
  }
}

}  // namespace lockstep
