#include "collector/sources/dumps/rank_facts.h"

#include <algorithm>
#include <deque>
#include <map>

#include "collector/facts/facts.h"
#include "collector/model/wait_frames.h"

namespace lockstep::dumps {
namespace {

using Numbering = Layout::Numbering;
using State = Entry::State;

// The catalogue's calls as the model's, which all ranks share.
class Specs {
 public:
  Specs(const Catalogue& catalogue, Model& model) : catalogue_(catalogue), model_(model) {}

  const Interned<CallSpec>& Of(uint32_t id, bool is_counted) {
    const size_t index = size_t{2} * id + (is_counted ? 1 : 0);
    if (index >= specs_.size()) specs_.resize(index + 1);
    if (specs_[index]) return specs_[index];
    const Operation& operation = catalogue_.operations[id];
    std::vector<Interned<Frame>> frames;
    for (const uint32_t frame : catalogue_.sites[operation.site])
      frames.push_back(Intern(model_, catalogue_.frames[frame]));
    CallSpec spec = operation.spec;
    spec.site = Intern(model_, std::move(frames));
    if (!is_counted) spec.signature.count.reset();
    return specs_[index] = Intern(model_, std::move(spec));
  }

 private:
  const Catalogue& catalogue_;
  Model& model_;
  std::vector<Interned<CallSpec>> specs_;
};

class RankFacts {
 public:
  RankFacts(const Job& job, Rank rank, const Layout& layout, const Catalogue& catalogue,
            Model& model, const Witness* witness)
      : rank_(rank),
        dump_(job.files.at(rank)->dump),
        layout_(layout),
        memberships_(layout.members.at(rank)),
        catalogue_(catalogue),
        facts_(model, Introduce(job, model, witness)) {}

  void Hear(const Witness& witness) { witness.Testify(rank_, facts_); }

  void StateGroups(const std::string& job) {
    facts_.IsRank(job, rank_, layout_.world_size);
    for (const Layout::Membership& membership : memberships_) {
      const Layout::Group& group = layout_.groups[membership.group];
      const bool is_world =
          group.members.size() == layout_.world_size && std::ranges::is_sorted(group.members);
      Member* member = facts_.Announces({.backend = group.backend,
                                         .key = {membership.group, 0},
                                         .name = group.name,
                                         .rank = membership.rank,
                                         .size = static_cast<uint32_t>(group.members.size()),
                                         .whole_world = is_world,
                                         .members = is_world ? Ranks{} : group.members,
                                         .timeout = group.timeout},
                                        {}, true);
      members_.push_back(member);
      Sequence* collectives =
          member == nullptr ? nullptr : facts_.Collectives(*member, Channel::Type::kCollective);
      collectives_.push_back(collectives);
      if (collectives == nullptr) continue;
      if (group.numbering == Numbering::kUnknown) facts_.CannotNumber(*collectives);
      facts_.HasMade(*collectives, membership.collectives);
    }
  }

  void StateCalls(Specs& specs, bool at_abort) {
    const Micros now_us = dump_.last_us - dump_.first_us;
    std::map<uint32_t, std::vector<uint64_t>> unfinished;  // By thread, since it last finished one.
    bool follows_message = false;
    uint64_t call_id = 0;
    for (const Entry& entry : dump_.entries) {
      const Operation& operation = catalogue_.operations[entry.operation];
      const bool is_finished = entry.state == State::kFinished;
      // Messages in a row may be one batch, or run on streams of their own.
      const bool is_open_message = operation.is_message() && !is_finished &&
                                   operation.on_device() &&
                                   !IsBlockingMessage(*specs.Of(entry.operation, true)->site);
      const bool with_previous = std::exchange(follows_message, is_open_message) && is_open_message;
      const auto [sequence, is_counted] = Place(entry, operation);
      ++call_id;
      if (sequence == nullptr) {
        facts_.EntersUnplaced(Unchecked::kUnpaired);
        continue;
      }
      facts_.Enters(*sequence, {.call_id = call_id,
                                .time_us = entry.created_us - dump_.first_us,
                                .call = {specs.Of(entry.operation, is_counted)},
                                .thread = entry.thread,
                                .stream = operation.on_device() ? kUnknownStream : 0,
                                .launched_with_previous = with_previous,
                                .observed = entry.state != State::kRetired});
      if (is_finished) {
        facts_.Finishes(call_id, std::max(entry.created_us, entry.completed_us) - dump_.first_us);
        if (!unfinished.empty()) unfinished.erase(entry.thread);
      } else if (entry.state == State::kFailed) {
        facts_.Fails(call_id, now_us);
      } else if (!operation.on_device()) {
        unfinished[entry.thread].push_back(call_id);
      }
    }
    for (const auto& [thread, calls] : unfinished) {
      for (const uint64_t call : calls) facts_.Blocks(call, thread, Blocking::kPerhaps);
    }
    if (dump_.cut_off) facts_.LostCalls(0);
    facts_.WasSoOnce(now_us, {at_abort});
  }

 private:
  struct Placed {
    Sequence* sequence = nullptr;
    bool is_counted = true;  // Its size can be compared.
  };

  Facts::Introduction Introduce(const Job& job, const Model& model, const Witness* witness) const {
    Facts::Introduction introduction{
        .id = model.processes_seen + 1,
        .started_unix_us = dump_.entries.empty() ? job.first_us : dump_.first_us};
    if (witness != nullptr) witness->Introduce(rank_, introduction);
    return introduction;
  }

  // Calls that are no longer listed had finished.
  void MoveTo(Sequence& sequence, uint64_t position) {
    if (position != sequence.next) facts_.HasMade(sequence, {position, {}, true});
  }

  Placed Place(const Entry& entry, const Operation& operation) {
    const Layout::Membership& membership = memberships_[entry.group];
    if (!operation.is_message()) {
      Sequence* sequence = collectives_[entry.group];
      if (sequence != nullptr && layout_.groups[membership.group].numbering == Numbering::kRecorded)
        MoveTo(*sequence, std::max<int64_t>(entry.collective_seq - 1, 0));
      return {sequence, !entry.stands_for_batch};
    }
    const std::optional<Layout::PairKey> key = layout_.PairOf(membership, operation);
    if (!key || members_[entry.group] == nullptr) return {};
    const bool sends = operation.role == Operation::Role::kSend;
    const Layout::Pair& pair = layout_.pairs.at(*key);
    Sequence* sequence = facts_.Messages(*members_[entry.group], sends, operation.peer, 0);
    if (sequence != nullptr && sequence->next == 0)
      MoveTo(*sequence, sends ? pair.first_sent : pair.first_received);
    // Sizes can be compared only where the pairing is sure. Gloo's goes by unrecorded tags.
    return {sequence, pair.from_start && operation.on_device()};
  }

  const Rank rank_;
  const Dump& dump_;
  const Layout& layout_;
  const std::vector<Layout::Membership>& memberships_;
  const Catalogue& catalogue_;
  Facts facts_;
  std::vector<Member*> members_;  // As the memberships.
  std::vector<Sequence*> collectives_;
};

// Nothing but pending calls, from a recorder that asks the device as it lists them. Stacks are left
// out because they need the interpreter lock, which a hung rank may hold.
bool AreAbortDumps(const Job& job) {
  return std::ranges::all_of(job.files, [](const auto& entry) {
    const Dump& dump = entry.second->dump;
    const auto is_exact = [](const LocalGroup& group) { return group.on_device && !group.hooked; };
    return dump.cut_off ||
           (dump.pending_only && !dump.has_frames && std::ranges::all_of(dump.groups, is_exact));
  });
}

}  // namespace

void StateFacts(const Job& job, const std::string& name, const Layout& layout,
                const Catalogue& catalogue, Model& model, Progress& progress,
                const Witness* witness) {
  std::deque<RankFacts> ranks;
  for (const auto& [rank, file] : job.files)
    ranks.emplace_back(job, rank, layout, catalogue, model, witness).StateGroups(name);
  Specs specs(catalogue, model);
  const bool at_abort = AreAbortDumps(job);
  for (RankFacts& rank : ranks) {
    rank.StateCalls(specs, at_abort);
    if (witness != nullptr) rank.Hear(*witness);
    progress.Advance(1);
  }
}

}  // namespace lockstep::dumps
