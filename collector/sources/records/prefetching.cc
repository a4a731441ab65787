// Loading a process's state all at once is several times quicker than missing call by call.
#include "collector/sources/records/stream_reader.h"

namespace lockstep {
namespace {

constexpr size_t kMostKindsPrefetched = 64;
constexpr size_t kMostSequencesPrefetched = 32;
constexpr size_t kMostCallsPrefetched = 64;
constexpr size_t kMostBalancesPrefetched = 16;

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

// Only a step's first call, its balances and its samples reach the model.
void StreamReader::PrefetchForDeferring(int stage) {
  const Kind& first = kinds_[deferred_->step->calls.front().kind];
  if (stage == 1) {
    PrefetchAll(deferred_->open, deferred_->open.capacity());
    PrefetchAll(sites_, kMostKindsPrefetched);
    return PrefetchBytes(&first, sizeof first);
  }
  if (stage == 2) __builtin_prefetch(process()->pace.samples.data(), 1);
  for (const UsedSequence& used : used_) {
    if (!used.is_read_while_deferring) continue;
    if (stage == 2) {
      __builtin_prefetch(used.sequence);
    } else if (const Channel& channel = *used.sequence->channel; stage == 3) {
      __builtin_prefetch(&channel.sequences);
      PrefetchBytes(&channel.balances, sizeof channel.balances);
    } else {
      channel.balances.Prefetch(used.next, kMostBalancesPrefetched);
    }
  }
}

void StreamReader::Prefetch(int stage) {
  if (stage == 0) return PrefetchBytes(this, sizeof *this);
  if (!facts_) return;
  const Process& process = facts_->process();
  if (stage == 1) {
    PrefetchUpTo(&process, &process.watch);
    __builtin_prefetch(&process.end);
    PrefetchAll(used_, used_.size());
  }
  // Its sequences may be gone.
  if (stage > 1 && (process.end || process.released_groups != released_groups_)) return;
  if (deferred_) return PrefetchForDeferring(stage);
  if (stage == 1) return PrefetchAll(kinds_, kMostKindsPrefetched);
  if (used_.size() > kMostSequencesPrefetched) return;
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
