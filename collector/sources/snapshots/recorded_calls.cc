#include "collector/sources/snapshots/recorded_calls.h"

#include <fmt/format.h>

#include "collector/model/frameworks.h"
#include "collector/model/wait_frames.h"
#include "collector/sources/dumps/bounds.h"
#include "collector/sources/records/stream_reader.h"

namespace lockstep::snapshots {
namespace {

using Recorded = pb::RecordedCalls;

dumps::Tensors TensorsOf(const google::protobuf::RepeatedPtrField<Recorded::Tensor>& recorded) {
  dumps::Tensors tensors;
  for (const Recorded::Tensor& tensor : recorded) {
    if (tensors.elements.empty()) {
      const int kept = std::min<int>(tensor.sizes_size(), dumps::kMaxDimensions);
      tensors.first_shape.assign(tensor.sizes().begin(), tensor.sizes().begin() + kept);
      tensors.first_dtype = tensor.dtype();
    }
    uint64_t& elements = tensors.elements.emplace_back(1);
    for (const uint64_t size : tensor.sizes()) elements *= size;
  }
  return tensors;
}

class DumpMaker {
 public:
  DumpMaker(const pb::WatchedProcess& process, dumps::Catalogue& catalogue, Model& model)
      : process_(process), calls_(process.calls()), catalogue_(catalogue), model_(model) {}

  dumps::Dump Make() {
    dump_.cut_off = !process_.has_calls();
    dump_.has_frames = true;
    AddMembers();
    for (const Recorded::Status& status : calls_.statuses())
      dump_.statuses[static_cast<int64_t>(status.pg_id())] = {status.enqueued(),
                                                              status.completed()};
    for (const pb::Frame& frame : calls_.frames()) frames_.push_back(IdOf(frame));
    for (const Recorded::Kind& kind : calls_.kinds())
      operations_.push_back(IdOf(kind, SiteOf(kind)));
    for (const Recorded::Entry& entry : calls_.entries()) Add(entry);
    dumps::Tidy(dump_, catalogue_);
    return std::move(dump_);
  }

 private:
  void AddMembers() {
    for (const pb::WatchedProcess::Group& group : process_.groups()) {
      Ranks members(group.members().begin(), group.members().end());
      for (Rank rank = 0; group.members().empty() && rank < process_.world_size(); ++rank)
        members.push_back(rank);
      if (group.has_joining_thread() || members.empty()) continue;
      const uint32_t id =
          catalogue_.members.Find(fmt::to_string(fmt::join(members, ",")), [&] { return members; });
      dump_.members[group.name()] = &catalogue_.members[id];
    }
  }

  uint32_t IdOf(const pb::Frame& frame) {
    return catalogue_.frames.Find(frame.SerializeAsString(), [&] { return FrameFrom(frame); });
  }

  uint32_t IdOf(const Recorded::Kind& kind, const std::vector<uint32_t>& frames,
                const pb::Exception& handling = {}) {
    const uint32_t site =
        catalogue_.sites.Find(fmt::to_string(fmt::join(frames, ",")), [&] { return frames; });
    const bool in_backward =
        kind.thread_name().starts_with("pt_autograd") ||
        std::ranges::any_of(frames, [&](uint32_t id) { return IsBackward(catalogue_.frames[id]); });
    std::string key = fmt::format("{} {} {}", site, in_backward, kind.profiling_name());
    for (const Recorded::Tensor& tensor : kind.inputs()) key += "<" + tensor.SerializeAsString();
    for (const Recorded::Tensor& tensor : kind.outputs()) key += ">" + tensor.SerializeAsString();
    key += handling.SerializeAsString();
    return catalogue_.operations.Find(key, [&] {
      dumps::Operation operation = dumps::DescribeOperation(
          kind.profiling_name(), TensorsOf(kind.inputs()), TensorsOf(kind.outputs()));
      operation.site = site;
      operation.spec.in_backward = in_backward;
      operation.spec.handled_type = handling.type();
      if (!handling.stack().frames().empty())
        operation.spec.handled_raised_at = StackFrom(model_, handling.stack()).site;
      return operation;
    });
  }

  std::vector<uint32_t> SiteOf(const Recorded::Kind& kind) const {
    std::vector<uint32_t> site;
    for (const uint32_t frame : kind.frames()) site.push_back(frames_[frame]);
    return site;
  }

  std::vector<uint32_t> SiteOf(const pb::WatchedProcess::Thread& thread) {
    std::vector<uint32_t> site;
    for (const pb::Frame& frame : thread.stack().frames()) {
      if (frame.module().empty()) site.push_back(IdOf(frame));
    }
    return site;
  }

  // What a thread's stack adds to an unfinished call. Its keys are left out: beside earlier calls
  // that have none, they would pass for those of a call that a peer skipped.
  uint32_t IdOfUnfinished(const Recorded::Kind& kind) {
    const std::vector<uint32_t> own = SiteOf(kind);
    const auto is_backward = [&](uint32_t id) { return IsBackward(catalogue_.frames[id]); };
    for (const pb::WatchedProcess::Thread& thread : process_.threads()) {
      if (!own.empty() && (thread.handle() != kind.thread_id() || !thread.has_handling())) continue;
      const std::vector<uint32_t> now = SiteOf(thread);
      // Autograd's own threads have no Python frames, so the line that is in backward() counts.
      if (own.empty() && std::ranges::any_of(now, is_backward)) return IdOf(kind, now);
      // A call and the wait for it differ only in their innermost line.
      if (own.size() > 1 && std::equal(own.begin() + 1, own.end(),
                                       now.end() - std::min(now.size(), own.size() - 1), now.end()))
        return IdOf(kind, own, thread.handling());
    }
    return IdOf(kind, own);
  }

  uint32_t ThreadOf(const Recorded::Kind& kind) const {
    const auto& threads = process_.threads();
    const auto thread =
        std::ranges::find(threads, kind.thread_id(), &pb::WatchedProcess::Thread::handle);
    if (thread != threads.end()) return thread - threads.begin();
    // Autograd's threads act for the main one. Any other has ended.
    return kind.thread_name().starts_with("pt_autograd") ? 0 : threads.size();
  }

  void Add(const Recorded::Entry& recorded) {
    using State = dumps::Entry::State;
    const Recorded::Kind& kind = calls_.kinds(static_cast<int>(recorded.kind()));
    dumps::Entry entry{.record = std::ssize(dump_.entries) + (calls_.has_wrapped() ? 1 : 0),
                       .collective_seq = static_cast<int64_t>(recorded.collective_seq_id()),
                       .p2p_seq = static_cast<int64_t>(recorded.p2p_seq_id()),
                       .created_us = static_cast<Micros>(recorded.created_us()),
                       .completed_us = static_cast<Micros>(recorded.completed_us()),
                       .operation = operations_[recorded.kind()],
                       .thread = ThreadOf(kind),
                       .state = recorded.completed_us() != 0 ? State::kFinished
                                : recorded.retired()         ? State::kRetired
                                                             : State::kPending};
    if (entry.state == State::kPending) entry.operation = IdOfUnfinished(kind);
    const dumps::Operation& operation = catalogue_.operations[entry.operation];
    const auto [group, is_new] = groups_.try_emplace(
        {kind.pg_id(), operation.on_device(), kind.group_name()}, dump_.groups.size());
    // A call that still waits has not timed out, so the group's timeout says nothing.
    if (is_new) {
      dump_.groups.push_back(
          {.id = static_cast<int64_t>(kind.pg_id()),
           .name = kind.group_name(),
           .is_default = kind.group_name() == kDefaultGroupName,
           .backend = &backends::Named(operation.backend),
           .on_device = operation.on_device(),
           .hooked = recorded.op_id() + 1 == recorded.collective_seq_id() + recorded.p2p_seq_id()});
    }
    entry.group = group->second;
    dump_.entries.push_back(entry);
  }

  const pb::WatchedProcess& process_;
  const Recorded& calls_;
  dumps::Catalogue& catalogue_;
  Model& model_;
  dumps::Dump dump_;
  std::vector<uint32_t> frames_;
  std::vector<uint32_t> operations_;
  std::map<std::tuple<uint64_t, bool, std::string>, uint32_t> groups_;
};

}  // namespace

dumps::Dump DumpOf(const pb::WatchedProcess& process, dumps::Catalogue& catalogue, Model& model) {
  return DumpMaker(process, catalogue, model).Make();
}

}  // namespace lockstep::snapshots
