#include "collector/sources/records/stream_reader.h"

#include <algorithm>
#include <utility>

#include "proto/member_runs.h"

namespace lockstep {
namespace {

constexpr size_t kMostUsedSequences = 255;
constexpr size_t kMostHeld = 100'000;
// A chapter restates some closed groups, which must not be taken for new ones.
constexpr size_t kReleasedGroupsRemembered = 1024;

template <typename T>
std::optional<T> Maybe(bool is_set, T value) {
  return is_set ? std::optional(std::move(value)) : std::nullopt;
}

const Backend& BackendOf(pb::Group::Backend backend) {
  switch (backend) {
    case pb::Group::NCCL:
      return backends::kNccl;
    case pb::Group::GLOO:
      return backends::kGloo;
    case pb::Group::TORCH_NCCL:
      return backends::kTorchNccl;
    case pb::Group::RENDEZVOUS:
      return backends::kRendezvous;
    default:
      return backends::kUnknown;
  }
}

std::vector<Branch> BranchesOf(const pb::Outline& outline) {
  std::vector<Branch> branches;
  for (const pb::Outline::Branch& branch : outline.branches()) {
    // The two enumerations are in one order.
    const bool is_known = pb::Outline::Branch::Type_IsValid(branch.type());
    branches.push_back(
        {is_known ? static_cast<Branch::Type>(branch.type()) : Branch::Type::kUnclear,
         branch.line(), branch.source(), branch.clause(),
         std::vector<Secret>(branch.names().begin(), branch.names().end()),
         Maybe(branch.has_only_rank(), branch.only_rank()),
         std::vector<Secret>(branch.reads().begin(), branch.reads().end()),
         branch.reads_only_these()});
  }
  return branches;
}

Frame FrameOf(const pb::Frame& frame) {
  return {frame.file(),
          frame.line(),
          frame.function(),
          frame.module(),
          frame.source(),
          {frame.loops().begin(), frame.loops().end()},
          Maybe(frame.has_outline(), BranchesOf(frame.outline())),
          frame.outline().unawaited_use_line(),
          frame.outline().unawaited_use_source()};
}

std::vector<Label> LabelsOf(const google::protobuf::RepeatedPtrField<pb::Label>& labels) {
  std::vector<Label> result;
  result.reserve(labels.size());
  for (const pb::Label& label : labels) {
    // A role from a newer sender must not pass for a key.
    if (label.has_text() && !pb::Label::Role_IsValid(label.role())) continue;
    result.push_back(
        {label.frame(), Secret(label.name()), Maybe(label.has_text(), Secret(label.text())),
         label.number(), 0,
         label.has_text() ? static_cast<Label::Role>(label.role()) : Label::Role::kVariable});
  }
  return result;
}

HostEvidence HostEvidenceOf(const pb::HostEvidence& from) {
  constexpr size_t kMost = 32;
  HostEvidence evidence{.memory_limit = Maybe(from.has_memory_limit(), from.memory_limit())};
  for (const pb::HostEvidence::Symptom& symptom : from.symptoms()) {
    // The two enumerations are in one order.
    if (symptom.type() == pb::HostEvidence::Symptom::UNKNOWN || evidence.symptoms.size() == kMost ||
        !pb::HostEvidence::Symptom::Type_IsValid(symptom.type()))
      continue;
    evidence.symptoms.push_back({static_cast<Symptom::Type>(symptom.type()),
                                 Secret(symptom.reading()), Time(symptom.seen_us()),
                                 Maybe(symptom.has_over_us(), Time(symptom.over_us())),
                                 symptom.incidental(), symptom.portable()});
  }
  for (const std::string& source : from.unread()) {
    if (evidence.unread.size() < kMost) evidence.unread.push_back(source);
  }
  return evidence;
}

CallSpec SpecOf(const pb::CallKind& kind, Interned<Site> site) {
  const auto& sizes = kind.shape().sizes();
  return {.signature = {.operation = kind.operation(),
                        .count = Maybe(kind.has_count(), kind.count()),
                        .dtype = kind.dtype(),
                        .element_bytes = kind.element_bytes(),
                        .reduction = kind.reduction(),
                        .root = Maybe(kind.has_root(), kind.root()),
                        .captured = kind.completion() == pb::CallKind::CAPTURED,
                        .graph = Maybe(kind.has_graph(), kind.graph().fingerprint())},
          .send_counts = {kind.send_counts().begin(), kind.send_counts().end()},
          .receive_counts = {kind.receive_counts().begin(), kind.receive_counts().end()},
          .counts_are_folded = kind.counts_are_folded(),
          .shown_as = kind.shown_as(),
          .shape = Maybe(kind.has_shape(), std::vector<uint64_t>(sizes.begin(), sizes.end())),
          .site = std::move(site),
          .labels = LabelsOf(kind.labels()),
          .in_backward = kind.in_backward(),
          .graph_ordinal = kind.graph().ordinal(),
          .graph_bytes = kind.graph().bytes(),
          .handled_type = kind.handled().type()};
}

}  // namespace

StreamDecoder::Result StreamReader::Read(const pb::Batch& batch) {
  // Nothing follows an end.
  if (facts_ && process()->end) return StreamDecoder::Result::kRepeated;
  if (facts_ && process()->released_groups != released_groups_) ForgetReleasedGroups();
  const bool follows_previous = facts_ && batch.number() == decoder_.next_number();
  const StreamDecoder::Result result = decoder_.Read(batch, *this);
  held_steps_.reset();
  if (!held_.empty() && (model_.aliases.contains(awaited_alias_) || held_.size() > kMostHeld ||
                         model_.now - held_at_ > thresholds::kWaitForAlias)) {
    ReleaseHeld();
  }
  if (result == StreamDecoder::Result::kMalformed) {
    CatchUp();
    steps_.Break();
    facts_->LostCalls(0);
  }
  if (result == StreamDecoder::Result::kRead) {
    facts_->Confirms(Time(batch.time_us()), Time(batch.completion_lag_us()), follows_previous,
                     batch.records_size() > 0);
    if (MayDefer() && IsHeldUp()) CatchUp();
    if (process()->end) ForgetDefinitions();
  }
  return result;
}

void StreamReader::ForgetReleasedGroups() {
  released_groups_ = process()->released_groups;
  const auto is_held = [&](uint32_t serial) {
    return process()->attempt->groups_by_serial.contains(serial);
  };
  CatchUp();
  steps_ = {};
  used_.clear();
  for (Kind& kind : kinds_) {
    if (kind.sequence != nullptr && !is_held(groups_of_kinds_[&kind - kinds_.data()]))
      kind.sequence = nullptr;
    kind.layout.used = Use(kind.sequence);
  }
  for (auto& [id, known] : members_) {
    if (known.member == nullptr || is_held(known.group)) continue;
    known.member = nullptr;
    released_.push_back(id);
  }
  for (; released_.size() > kReleasedGroupsRemembered; released_.pop_front())
    members_.erase(released_.front());
}

void StreamReader::ReleaseHeld() {
  for (const std::function<void()>& state : std::exchange(held_, {})) state();
}

void StreamReader::OnChapter(const pb::Process& process, bool resumed) {
  CatchUp();
  ReleaseHeld();
  ForgetDefinitions();
  if (facts_) return;
  facts_.emplace(model_,
                 Facts::Introduction{process_id_,
                                     process.host(),
                                     process.pid(),
                                     {process.ancestors().begin(), process.ancestors().end()},
                                     Time(process.started_at_us()),
                                     resumed,
                                     Maybe(process.started_monotonic_us() != 0,
                                           Time(process.started_monotonic_us()))});
}

void StreamReader::OnRecord(const pb::Record& record) {
  if (DeferOrCatchUp(record)) return;
  if (record.has_end()) ReleaseHeld();
  const pb::Group& group = record.group();
  if (held_.empty()) {
    if (!group.awaits_alias() || model_.aliases.contains(group.key()) ||
        members_.contains(group.id())) {
      return State(record);
    }
    awaited_alias_ = group.key();
    held_at_ = model_.now;
  }
  held_.emplace_back([this, record] { State(record); });
}

void StreamReader::OnEnter(uint32_t id, uint64_t call_id, uint64_t time_us,
                           std::span<const int64_t> integers) {
  if (!held_.empty()) {
    held_.emplace_back([=, this, copy = std::vector(integers.begin(), integers.end())] {
      OnEnter(id, call_id, time_us, copy);
    });
    return;
  }
  CatchUp();
  const Kind& kind = kinds_[id];
  if (kind.sequence == nullptr) return facts_->EntersUnplaced(kind.unplaced);
  facts_->Enters(*kind.sequence,
                 EnteredAs(kind, call_id, Time(time_us), CountersOf(integers), false));
}

void StreamReader::OnFinish(uint64_t call_id, uint64_t time_us) {
  if (const Deferred::OpenCall* open = FindDeferred(call_id))
    deferred_->open.erase(deferred_->open.begin() + (open - deferred_->open.data()));
  if (held_.empty()) return facts_->Finishes(call_id, Time(time_us));
  held_.emplace_back([=, this] { OnFinish(call_id, time_us); });
}

// What none of these knows is from a newer sender.
void StreamReader::State(const pb::Record& record) {
  const Micros time_us = Time(record.time_us());
  StateOfCall(record, time_us);
  StateOfGroup(record, time_us);
  StateOfProcess(record, time_us);
}

void StreamReader::StateOfCall(const pb::Record& record, Micros time_us) {
  switch (record.body_case()) {
    case pb::Record::kFrame:
      return frames_.push_back(Intern(model_, FrameOf(record.frame())));
    case pb::Record::kSite: {
      std::vector<Interned<Frame>> frames;
      for (const uint32_t frame : record.site().frames()) frames.push_back(frames_[frame]);
      return sites_.push_back(Intern(model_, std::move(frames)));
    }
    case pb::Record::kCallKind:
      return OnCallKind(record.call_kind());
    case pb::Record::kPosition:
      if (Sequence* sequence = SequenceOn(record.position().channel()))
        facts_->HasMade(*sequence, {static_cast<uint64_t>(Time(record.position().next()))});
      return;
    case pb::Record::kBlocked: {
      const pb::Blocked& blocked = record.blocked();
      const PendingCall* call = process()->FindPending(blocked.sequence());
      const bool is_launching = call != nullptr && call->stream != 0 && !blocked.synchronizing();
      return facts_->Blocks(blocked.sequence(), blocked.thread(),
                            blocked.released() ? Blocking::kNoLonger
                            : is_launching     ? Blocking::kUntilLaunched
                                               : Blocking::kUntilFinished);
    }
    case pb::Record::kStreamProgress: {
      const pb::StreamProgress& progress = record.stream_progress();
      return facts_->Reaches(progress.sequence(),
                             {.started = Maybe(progress.has_started(), progress.started()),
                              .after = {progress.after().begin(), progress.after().end()}},
                             time_us);
    }
    case pb::Record::kAbandon: {
      const uint64_t call_id = record.abandon().sequence();
      if (record.abandon().reason() == pb::Abandon::FAILED) return facts_->Fails(call_id, time_us);
      if (record.abandon().reason() == pb::Abandon::REJECTED) return facts_->IsRefused(call_id);
      return facts_->LosesSightOf(call_id);
    }
    case pb::Record::kSamples:
      return OnSamples(record.samples());
    case pb::Record::kExchangeCounts:
      return OnExchangeCounts(record.exchange_counts());
    case pb::Record::kGap:
      return facts_->LostCalls(Time(record.gap().calls()));
    default:
      return;
  }
}

void StreamReader::StateOfGroup(const pb::Record& record, Micros time_us) {
  switch (record.body_case()) {
    case pb::Record::kGroup:
      return OnGroup(record.group());
    case pb::Record::kGroupAlias:
      return facts_->Aliases(record.group_alias().key(), record.group_alias().same_as());
    case pb::Record::kJoin:
      if (const pb::Join& join = record.join(); Member* member = MemberOf(join.group())) {
        facts_->BeginsJoin({member, Maybe(join.has_peer(), join.peer()), join.thread(),
                            join.nonblocking(), StackOf(join.stack()), time_us});
      }
      return;
    case pb::Record::kJoinEnd:
      if (const Member* member = MemberOf(record.join_end().group()))
        facts_->EndsJoin(*member, Maybe(record.join_end().failed(), time_us));
      return;
    case pb::Record::kClose:
      if (const pb::Close& close = record.close(); Member* member = MemberOf(close.group())) {
        facts_->BeginsClose(*member,
                            {close.operation(), close.aborted(), StackOf(close.stack()),
                             Maybe(close.has_thread(), close.thread()), close.live_graphs(),
                             StackOf(close.graph_stack()), close.waits_for_host_peers(), time_us, 0,
                             close.handled().type(), Secret(close.handled().message()),
                             StackOf(close.handled().stack())});
      }
      return;
    case pb::Record::kCloseEnd:
      if (Member* member = MemberOf(record.close_end().group())) facts_->EndsClose(*member);
      return;
    case pb::Record::kGuardStop:
      if (const pb::GuardStop& stop = record.guard_stop();
          Member* member = MemberOf(stop.group())) {
        facts_->IsStoppedByGuard(*member,
                                 {stop.position(), static_cast<GuardStop::Reason>(stop.reason()),
                                  Secret(stop.key_name())});
      }
      return;
    default:
      return;
  }
}

void StreamReader::StateOfProcess(const pb::Record& record, Micros time_us) {
  switch (record.body_case()) {
    case pb::Record::kIdentity: {
      const pb::Identity& identity = record.identity();
      return facts_->LauncherSays({Maybe(identity.has_rank(), identity.rank()),
                                   identity.world_size(),
                                   identity.source(),
                                   identity.job(),
                                   identity.restart_count(),
                                   identity.max_restarts(),
                                   identity.job_is_allocation(),
                                   identity.launch(),
                                   {identity.script(), identity.scheduler_id()}});
    }
    case pb::Record::kStacks: {
      std::vector<ThreadStack> stacks;
      for (const pb::Stacks::Thread& thread : record.stacks().threads())
        stacks.push_back({thread.main(), thread.activity(), StackOf(thread.stack())});
      return facts_->HasStacks(std::move(stacks));
    }
    case pb::Record::kRunState:
      return facts_->IsStopped(record.run_state().stopped(), time_us);
    case pb::Record::kDeviceFault: {
      const pb::DeviceFault& fault = record.device_fault();
      return facts_->DeviceFaults(
          {fault.code(), fault.name(), Maybe(fault.has_device(), fault.device())});
    }
    case pb::Record::kException: {
      const pb::Exception& exception = record.exception();
      return facts_->Raises({exception.type(), Secret(exception.message()),
                             StackOf(exception.stack()), StackOf(exception.last_backward()),
                             exception.calls_in_last_backward(), time_us});
    }
    case pb::Record::kSignalSent:
      return facts_->Signals(record.signal_sent().pid(), record.signal_sent().signal(), time_us);
    case pb::Record::kEnd:
      return facts_->Ends({Maybe(record.end().has_exit_code(), record.end().exit_code()),
                           Maybe(record.end().has_signal(), record.end().signal()), time_us});
    case pb::Record::kCurrentTest:
      return facts_->BeginsTest(
          {Secret(record.current_test().name()), time_us, record.current_test().inherited()});
    case pb::Record::kHostEvidence:
      return facts_->HostShows(HostEvidenceOf(record.host_evidence()));
    case pb::Record::kUnseen:
      return facts_->SetsUpUnseen(record.unseen().library());
    case pb::Record::kLimitation:
      return facts_->CannotSee(record.limitation().text());
    default:
      return;
  }
}

void StreamReader::OnCallKind(const pb::CallKind& kind) {
  CallSpec spec = SpecOf(kind, sites_[kind.site()]);
  if (kind.handled().has_raised_at())
    spec.handled_raised_at =
        Intern(model_, std::vector{Intern(model_, FrameOf(kind.handled().raised_at()))});
  const auto counters = static_cast<uint8_t>(
      std::ranges::count(kind.labels(), pb::Label::VALUE_NOT_SET, &pb::Label::value_case));
  // Doubling would waste a kilobyte for each rank.
  if (kinds_.size() == kinds_.capacity()) kinds_.reserve(kinds_.size() * 5 / 4 + 8);
  Kind& added = kinds_.emplace_back(
      Kind{.sequence = SequenceOn(kind.channel()),
           .spec = Intern(model_, std::move(spec)),
           .thread = kind.thread(),
           .stream = kind.stream(),
           .layout = {.counters = counters, .counts_are_folded = kind.counts_are_folded()},
           .launched_with_previous = kind.launched_with_previous(),
           .observed = kind.completion() == pb::CallKind::OBSERVED});
  groups_of_kinds_.push_back(added.sequence == nullptr ? 0
                                                       : added.sequence->channel->group->serial);
  added.layout.step_counter = added.spec->step_counter;
  added.layout.used = Use(added.sequence);
  if (kind.channel().type() == pb::Channel::UNMATCHED) {
    // A collective of no elements leaves nothing to compare.
    if (!kind.has_count() || kind.count() > 0) added.unplaced = Unchecked::kUnpaired;
  } else if (added.sequence == nullptr) {
    added.unplaced = model_.over_budget > 0 ? Unchecked::kOverBudget : Unchecked::kUnclearGroup;
  }
}

std::optional<uint8_t> StreamReader::Use(Sequence* sequence) {
  const size_t index = std::ranges::find(used_, sequence, &UsedSequence::sequence) - used_.begin();
  if (sequence == nullptr || index == kMostUsedSequences) return std::nullopt;
  if (index == used_.size()) used_.push_back({sequence});
  return index;
}

void StreamReader::OnSamples(const pb::Samples& samples) {
  for (const pb::Samples::Sum& sum : samples.sums()) {
    if (!pb::Samples::Activity_IsValid(sum.activity())) continue;
    // The two enumerations are in one order.
    facts_->WasSeen(samples.thread(),
                    {static_cast<Sample::Activity>(sum.activity()), sum.time_ms() * kMillisecond,
                     sum.has_site() ? sites_[sum.site()] : Interned<Site>()},
                    samples.interval_ms() * kMillisecond);
  }
}

void StreamReader::OnExchangeCounts(const pb::ExchangeCounts& counts) {
  Member* member = MemberOf(counts.group());
  Sequence* sequence =
      member == nullptr ? nullptr : facts_->Collectives(*member, Channel::Type::kCollective);
  if (sequence == nullptr) return;
  const auto copy = [](const auto& field) { return std::vector(field.begin(), field.end()); };
  facts_->Exchanged(*sequence, counts.position(), copy(counts.send_counts()),
                    copy(counts.receive_counts()),
                    Maybe(counts.has_shape(), copy(counts.shape().sizes())));
}

void StreamReader::OnGroup(const pb::Group& group) {
  if (members_.contains(group.id())) return;
  const Backend& backend = BackendOf(group.backend());
  // A group that wraps a communicator which was just split off has nothing left to join. A restated
  // one may have joined long ago.
  const bool wraps_split = std::exchange(last_group_was_split_, group.has_parent());
  Member* member =
      facts_->Announces({.backend = &backend,
                         .key = {group.key(), group.generation()},
                         .name = group.name(),
                         .rank = group.rank(),
                         .size = group.size(),
                         .whole_world = group.whole_world(),
                         .members = MembersOf(group, std::min(group.size(), kMaxGroupSize)),
                         .parent = group.has_parent() ? MemberOf(group.parent()) : nullptr,
                         .timeout = Time(group.timeout_ms() * kMillisecond),
                         .ambiguous = group.ambiguous(),
                         .store_host = group.store_host(),
                         .store_prefixes = std::vector<Secret>(group.store_prefixes().begin(),
                                                               group.store_prefixes().end()),
                         .description = group.description()},
                        group.has_stack() ? StackOf(group.stack()) : Stack{},
                        !backend.joins_at_first_use || wraps_split || process()->missed_start);
  members_[group.id()] = {member, member == nullptr ? 0 : member->group->serial};
}

Frame FrameFrom(const pb::Frame& frame) { return FrameOf(frame); }

Stack StackFrom(Model& model, const pb::Stack& stack) {
  std::vector<Interned<Frame>> frames;
  for (const pb::Frame& frame : stack.frames()) frames.push_back(Intern(model, FrameOf(frame)));
  Stack made = MakeStack(Intern(model, std::move(frames)), LabelsOf(stack.labels()));
  for (const pb::Stack::Value& value : stack.values()) {
    made.values.push_back({value.frame(),
                           Secret(value.name()),
                           Secret(value.value()),
                           value.is_length(),
                           {value.assigned_at().begin(), value.assigned_at().end()}});
  }
  return made;
}

Member* StreamReader::MemberOf(uint32_t group) const {
  const auto found = members_.find(group);
  return found == members_.end() ? nullptr : found->second.member;
}

Sequence* StreamReader::SequenceOn(const pb::Channel& channel) {
  Member* member = MemberOf(channel.group());
  if (member == nullptr) return nullptr;
  switch (channel.type()) {
    case pb::Channel::COLLECTIVE:
      return facts_->Collectives(*member, Channel::Type::kCollective);
    case pb::Channel::CONTROL:
      return facts_->Collectives(*member, Channel::Type::kControl);
    case pb::Channel::SEND:
    case pb::Channel::RECEIVE:
      if (std::cmp_greater_equal(channel.peer(), member->group->members.size())) return nullptr;
      return facts_->Messages(*member, channel.type() == pb::Channel::SEND,
                              Maybe<Rank>(channel.peer() >= 0, channel.peer()), channel.tag());
    default:
      return nullptr;
  }
}

void StreamReader::ForgetDefinitions() {
  frames_ = {};
  sites_ = {};
  kinds_ = {};
  groups_of_kinds_ = {};
  used_ = {};
  steps_ = {};
}

}  // namespace lockstep
