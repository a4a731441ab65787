#include "interpose/nccl/following.h"

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {

void Following::Begin(Session& session, std::span<const PendingCall> calls) {
  parts_.clear();
  streams_.clear();
  for (const PendingCall& pending : calls) {
    if (pending.needs_marker()) Add(session, pending);
  }
  for (Part& part : parts_) {
    ReportOrder(session, part);
    // One stream's marker would fire while NCCL still waits for the others.
    part.launch.has_start = !part.on_several_streams && !part.communicator->nonblocking() &&
                            part.communicator->markers().RecordStart(part.stream);
  }
}

void Following::Add(Session& session, const PendingCall& pending) {
  Communicator* communicator = pending.communicator.get();
  const size_t index =
      std::ranges::find(parts_, communicator, &Part::communicator) - parts_.begin();
  if (index == parts_.size()) parts_.emplace_back(communicator, pending.call.number());
  Part& part = parts_[index];
  part.launch.last_call = pending.call.number();
  part.stream = pending.stream;
  const uint32_t previous_stream = std::exchange(part.launch.stream, pending.call.facts().stream);
  if (previous_stream == part.launch.stream) return;
  part.on_several_streams = previous_stream != 0;

  CUcontext context = communicator->markers().ContextFor(pending.stream);
  if (context == nullptr) return;
  StreamOrder& order = StreamOrder::Start(session);
  streams_.push_back({index, order.Identify(pending.stream, context)});
  part.predecessors.Add(order.OfNextOn(streams_.back().stream));
}

void Following::ReportOrder(Session& session, const Part& part) {
  std::array<uint64_t, Predecessors::kCapacity> elsewhere;
  size_t count = 0;
  for (const QueuedCall& earlier : part.predecessors.calls()) {
    if (earlier.stream != part.launch.stream) elsewhere[count++] = earlier.call;
  }
  if (count == 0) return;
  session.events().Write(LaunchOrdered{part.launch.first_call}, {{elsewhere.data(), count}});
}

void Following::End(Session& session, bool in_progress) {
  for (Part& part : parts_) {
    if (in_progress) {
      part.communicator->MarkWhenIdle(part.stream, part.launch);
    } else {
      part.communicator->Mark(part.stream, part.launch);
      part.predecessors.Add(
          QueuedCall{part.launch.last_call, part.communicator->group()->id(), part.launch.stream});
    }
  }
  if (in_progress) return;
  for (const UsedStream& used : streams_) {
    StreamOrder::Start(session).Extend(used.stream, parts_[used.part].predecessors);
  }
}

}  // namespace lockstep
