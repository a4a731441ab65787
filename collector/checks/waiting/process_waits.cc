#include "collector/checks/waiting/process_waits.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

namespace lockstep {
namespace {

using Unfinished = ProcessWaits::Unfinished;

void QueueBehind(Unfinished& call, const Unfinished& earlier) {
  const auto add = [&](uint64_t launch) {
    if (call.ahead_count < Unfinished::kMaxAhead && std::ranges::count(call.ahead(), launch) == 0)
      call.launches_ahead[call.ahead_count++] = launch;
  };
  std::ranges::for_each(earlier.ahead(), add);
  if (earlier.ahead().empty() && earlier.call->launch != call.call->launch)
    add(earlier.call->launch);
}

}  // namespace

const Site& Wait::site() const {
  if (call != nullptr) return *call->call.spec->site;
  return *(join != nullptr ? join->stack : member->closed->stack).site;
}

bool Wait::HasTimedOut() const {
  const Micros timeout = member->group->timeout;
  const bool was_given_up =
      failed || process->IsGone() || (member->closed && member->closed->aborted);
  return type != Type::kClose && was_given_up && timeout > 0 &&
         age + thresholds::kTimeoutSlack >= timeout;
}

bool IsPresumedFinished(const Process& process, const PendingCall& call) {
  const Channel& channel = *call.sequence->channel;
  if (process.WouldSeeFinish(call) || call.position >= channel.settled) return false;
  const Arrivals* arrivals = channel.arrivals.At(call.position);
  return !call.observed || arrivals == nullptr || !arrivals->is_crossed;
}

bool ProcessWaits::MayWait(const Process& process, Micros min_age) {
  return !process.stopped && process.OldestWait() >= std::max<Micros>(min_age, 0);
}

// A snapshot's ages are only lower bounds.
ProcessWaits::ProcessWaits(const Process& process, Micros min_age,
                           std::pmr::memory_resource* memory)
    : process_(process),
      min_age_(process.snapshot ? INT64_MIN : min_age),
      calls_(memory),
      waits_(memory) {
  const auto since = [&](Micros entered_us) { return std::max(entered_us, process.resumed_us); };
  for (const PendingJoin& join : process.joins) {
    Add({.type = Wait::Type::kJoin,
         .member = join.member,
         .join = &join,
         .age = join.failed_us.value_or(process.now_us) - since(join.entered_us),
         .blocks = join.nonblocking ? 0 : ThreadBit(join.thread),
         .failed = join.failed_us.has_value()});
  }
  OrderCalls();
  AddCallWaits();
  for (const Member* member : process.closings) {
    Add({.type = Wait::Type::kClose,
         .member = member,
         .age = process.now_us - since(std::max(member->closed->entered_us, member->progress_us)),
         .blocks = ThreadBit(*member->closed->thread)});
  }
}

// A stream runs its launches in order, and so does a communicator, whatever their streams. Events
// tie one stream to another.
void ProcessWaits::OrderCalls() {
  // A survey comes here for every rank of a job that hangs.
  std::array<std::byte, 1024> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::unordered_map<uint32_t, size_t> last_on_stream(&memory);
  std::pmr::unordered_map<const Member*, size_t> last_in_group(&memory);
  calls_.reserve(process_.pending.size());
  for (const PendingCall& call : process_.pending) {
    if (IsPresumedFinished(process_, call)) continue;
    const size_t index = calls_.size();
    Unfinished& added = calls_.emplace_back(Unfinished{&call});
    if (call.stream == 0) continue;
    const auto follow = [&](auto& last, auto key, bool holds_up) {
      const auto [entry, is_first] = last.try_emplace(key, index);
      if (!is_first && holds_up) QueueBehind(added, calls_[entry->second]);
      entry->second = index;
    };
    const auto progress = process_.stream_progress.find(call.launch_in_group());
    const bool has_progress = progress != process_.stream_progress.end();
    if (has_progress && (!process_.IsCutOffFromDevice() || progress->second.started == true))
      added.started = progress->second.started;
    const Member* member = call.sequence->member;
    follow(last_on_stream, call.stream, added.started != true);
    follow(last_in_group, member, member->group->backend->runs_on_streams);
    if (!has_progress || added.started == true) continue;
    for (const uint64_t tied : progress->second.after) {
      const auto earlier = std::ranges::lower_bound(
          calls_, tied, {}, [](const Unfinished& each) { return each.call->call_id; });
      if (earlier != calls_.end() && earlier->call->call_id == tied && tied < call.launch)
        QueueBehind(added, *earlier);
    }
  }
}

void ProcessWaits::AddCallWaits() {
  // By launch, since its calls begin and end together. A thread that waits for a queued call waits
  // for what is ahead of that.
  std::unordered_map<uint64_t, ThreadSet> blocks;
  std::unordered_map<uint64_t, ThreadSet> launching;
  for (const Unfinished& each : calls_) {
    const PendingCall& call = *each.call;
    if (call.blocks_launch != 0) launching[call.launch] |= call.blocks_launch;
    if (call.blocks == 0) continue;
    blocks[call.launch] |= call.blocks;
    for (const uint64_t launch : each.ahead()) blocks[launch] |= call.blocks;
  }
  const auto threads_in = [](const auto& by_launch, uint64_t launch) {
    const auto found = by_launch.find(launch);
    return found == by_launch.end() ? 0 : found->second;
  };
  for (const Unfinished& each : calls_) {
    const PendingCall& call = *each.call;
    Wait wait{.member = call.sequence->member,
              .call = &call,
              .age = process_.AgeOf(call),
              .blocks = threads_in(blocks, call.launch),
              .perhaps_blocks = call.perhaps_blocks,
              .failed = call.failed_us.has_value()};
    if (const auto progress = process_.stream_progress.find(call.launch_in_group());
        progress != process_.stream_progress.end()) {
      wait.age = std::min(wait.age, process_.now_us - progress->second.started_us);
    }
    // An abort ends the kernel, and it may have finished since the last poll.
    if (const auto& closed = wait.member->closed; closed && closed->aborted && call.stream != 0)
      wait.age = std::min(wait.age, closed->entered_us - call.entered_us);
    if (const ThreadSet threads = threads_in(launching, call.launch)) {
      wait.type = Wait::Type::kLaunch;
      wait.blocks = threads;
    }
    // A Gloo receive that was only posted holds nothing up, but a control call must end.
    const bool waits =
        call.stream != 0
            ? each.ahead().empty()
            : (wait.blocks | wait.perhaps_blocks) != 0 ||
                  (call.sequence->channel->type == Channel::Type::kControl && !call.observed);
    if (waits || wait.failed || wait.type == Wait::Type::kLaunch) Add(wait);
  }
}

void ProcessWaits::Add(Wait wait) {
  wait.process = &process_;
  if (wait.age >= min_age_) waits_.push_back(wait);
}

const Unfinished* ProcessWaits::Find(const Sequence& sequence, uint64_t position) const {
  const auto found = std::ranges::find_if(calls_, [&](const Unfinished& each) {
    return each.call->sequence == &sequence && each.call->position >= position;
  });
  return found != calls_.end() && found->call->position == position ? &*found : nullptr;
}

}  // namespace lockstep
