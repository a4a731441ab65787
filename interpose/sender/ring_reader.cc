#include "interpose/sender/ring_reader.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace lockstep {
namespace {

// An event that stays unfinished for this long was overwritten by a writer that slept.
constexpr uint64_t kLongestWrite = 2 * kSecond;

}  // namespace

RingReader::Progress RingReader::Poll(RankState state) {
  // The order matters. A call that was entered before `end` and is not among the waits has
  // returned, so if it was rejected, that is in the ring by the time we look.
  const uint64_t gpu_polled_ns = shared_.gpu_polled_ns;
  const uint64_t now = NowNs();
  const uint64_t end = shared_.events.head();
  const std::set<Wait> waits = state == RankState::kEnded ? std::set<Wait>() : ReadWaits();
  std::set<uint64_t> not_returned;
  for (const Wait& wait : waits) {
    if ((wait.target & ThreadSlot::kKindMask) == ThreadSlot::kInCall) {
      not_returned.insert(wait.target - ThreadSlot::kInCall);
    }
  }
  FindRejections();

  for (ReadNotes(); cursor_.place() < end; ReadNotes()) {
    if (!cursor_.Load()) {
      if (ShouldWaitForWriter(state, now)) break;
      SkipLoss(now);
      continue;
    }
    const auto call = cursor_.As<Entered>();
    if (call && not_returned.contains(call->call) && cursor_.place() >= previous_end_) {
      // Held back for one poll, since most rejections come at once.
      progress_.complete_to_ns = std::min(now, call->time_ns - 1);
      break;
    }
    calls_seen_ += call.has_value();
    if (!call || rejected_.erase(call->call) == 0) translator_.OnEvent(cursor_);
    cursor_.Advance();
  }

  if (cursor_.place() >= end) {
    progress_.complete_to_ns = now;
    progress_.gpu_polled_ns = gpu_polled_ns;
  } else if (progress_.gpu_polled_ns == 0) {
    progress_.gpu_polled_ns = gpu_polled_ns == 0 ? 0 : shared_.started_ns;
  }
  std::set<Wait> lasting;
  std::ranges::set_intersection(waits, previous_waits_, std::inserter(lasting, lasting.end()));
  translator_.ReportStreams(progress_.complete_to_ns);
  translator_.OnLastingWaits(lasting, now);
  not_returned.insert(rejected_.begin(), rejected_.end());  // Their rejections are still unread.
  translator_.OnReturned(not_returned);
  previous_waits_ = waits;
  progress_.filling_fast = end - std::exchange(previous_end_, end) > EventRing::kWords / 32;
  return progress_;
}

std::set<Wait> RingReader::ReadWaits() const {
  std::set<Wait> waits;
  const uint32_t used = std::min(shared_.thread_slots_used.load(), SharedMemory::kThreadSlots);
  for (const ThreadSlot& slot : std::span(shared_.thread_slots, used)) {
    const uint64_t target = slot.wait;
    if ((target & ThreadSlot::kKindMask) == ThreadSlot::kForLaunches) {
      for (const uint64_t call : slot.launches) {
        if (call == 0 || slot.wait != target) break;  // The list may be that of the next wait.
        waits.insert({ThreadSlot::kForLaunches | call, slot.waiter, target});
      }
    } else if (target != 0) {
      waits.insert({target, slot.waiter});
    }
  }
  return waits;
}

void RingReader::FindRejections() {
  const uint64_t rejections = shared_.rejections;
  if (rejections == rejections_seen_ && rejected_.empty()) return;
  rejections_seen_ = rejections;
  rejected_.clear();
  const uint64_t end = shared_.events.head();
  for (EventCursor ahead = cursor_; ahead.place() < end && ahead.Load(); ahead.Advance()) {
    const auto settled = ahead.As<CallSettled>();
    if (settled && settled->outcome == Outcome::kRejected) rejected_.insert(settled->call);
  }
}

void RingReader::ReadNotes() {
  for (auto header = shared_.notes.Peek(); header && header->event_place <= cursor_.place();
       header = shared_.notes.Peek()) {
    if (auto note = DecodeNote(shared_.notes.Pop(*header))) {
      translator_.OnNote(std::move(*note), header->time_ns);
    }
  }
}

bool RingReader::ShouldWaitForWriter(RankState state, uint64_t now) {
  if (state == RankState::kEnded || cursor_.overrun()) return false;
  if (std::exchange(unfinished_place_, cursor_.place()) != cursor_.place() ||
      state == RankState::kStopped) {
    unfinished_since_ns_ = now;
  }
  return now < unfinished_since_ns_ + kLongestWrite;
}

void RingReader::SkipLoss(uint64_t now) {
  const bool overrun = cursor_.overrun();
  cursor_.SkipLoss();
  const uint64_t end = shared_.events.head();
  // A kill cut the last event short. Its call never began, or its outcome was never known.
  if (!overrun && cursor_.place() >= end && shared_.rank_lifeline.Broken()) return;

  uint64_t calls_before = shared_.calls;
  for (EventCursor ahead = cursor_; ahead.place() < end && ahead.Load(); ahead.Advance()) {
    if (const auto call = ahead.As<Entered>()) {
      calls_before = call->call - 1;
      break;
    }
  }
  translator_.OnGap(std::max(calls_before, calls_seen_) - calls_seen_, now);
  calls_seen_ = std::max(calls_before, calls_seen_);
  if (overrun) {
    warnings_.Say(Loss::kOverrun,
                  "calls came faster than they could be read, so its record has a gap");
  }
}

}  // namespace lockstep
