#include "collector/sources/dumps/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "collector/sources/dumps/bounds.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

// A group as the dumps that list calls of it show it.
struct ListedGroup {
  const Ranks* stated = nullptr;
  bool is_default = false;
  bool was_remade = false;
  std::map<Rank, const LocalGroup*> seen_by;
};

// Statuses go by `pg_id`, which only entries tie to a name. But PyTorch gives out both by counting,
// so where each group has a status, they are in one order.
std::map<std::string, int64_t> IdsByOrder(const Dump& dump) {
  std::vector<std::string> names;
  for (const auto& [name, members] : dump.members) {
    constexpr size_t kLongestCounter = 9;  // Some groups are named by a hash instead.
    if (name.size() > kLongestCounter || name.find_first_not_of("0123456789") != name.npos)
      return {};
    names.push_back(name);
  }
  if (names.size() != dump.statuses.size()) return {};
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return name.size(); });
  std::map<std::string, int64_t> ids;
  for (const auto& [id, status] : dump.statuses) ids.emplace(names[ids.size()], id);
  for (const LocalGroup& group : dump.groups) {
    const auto found = ids.find(group.name);
    if (found == ids.end() || found->second != group.id) return {};
  }
  return ids;
}

class LayoutBuilder {
 public:
  LayoutBuilder(Layout& layout, const Job& job, const Catalogue& catalogue)
      : layout_(layout), job_(job), catalogue_(catalogue) {}

  void Build() {
    layout_.world_size = job_.WorldSize();
    for (const auto& [rank, file] : job_.files) {
      for (const auto& [name, members] : file->dump.members) stated_[name].insert(members);
    }
    for (const auto& [rank, file] : job_.files) FindGroups(rank, file->dump);
    size_t memberships = 0;
    for (uint32_t index = 0; index < listeds_.size(); ++index) {
      Complete(layout_.groups[index], listeds_[index]);
      memberships += layout_.groups[index].members.size();
      const size_t limit = kMaxMembersOfJob + kMaxMembersPerDump * job_.files.size();
      if (memberships > limit) {
        throw InputError(
            fmt::format("the groups of the dumps in {} have more than the limit of {} "
                        "members together",
                        job_.folder.string(), limit));
      }
      AddMemberships(index);
    }
    AlignMessages();
  }

 private:
  const Dump* DumpOf(Rank rank) const {
    const auto found = job_.files.find(rank);
    return found == job_.files.end() ? nullptr : &found->second->dump;
  }

  // Groups that were split off together share a name. A dump that is cut off may not list any.
  const Ranks* StatedMembers(Rank rank, const Dump& dump, const std::string& name) {
    const auto holds_rank = [&](const Ranks* members) {
      return std::ranges::count(*members, rank) > 0;
    };
    if (const auto own = dump.members.find(name); own != dump.members.end()) {
      return holds_rank(own->second) ? own->second : nullptr;
    }
    const std::set<const Ranks*>& others = stated_[name];
    return std::ranges::count_if(others, holds_rank) == 1
               ? *std::ranges::find_if(others, holds_rank)
               : nullptr;
  }

  void FindGroups(Rank rank, const Dump& dump) {
    std::vector<Layout::Membership>& memberships = layout_.members[rank];
    std::map<std::pair<std::string, bool>, std::vector<uint32_t>> lives;
    for (const LocalGroup& local : dump.groups) {
      // Without a name, a group cannot be found in other dumps.
      const std::string name =
          local.name.empty() ? fmt::format("{} of rank {}", local.id, rank) : local.name;
      const Ranks* stated = local.is_default ? nullptr : StatedMembers(rank, dump, name);
      std::vector<uint32_t>& earlier = lives[{name, local.on_device}];
      const auto [entry, added] =
          indices_.try_emplace({name, local.on_device, stated, earlier.size()}, listeds_.size());
      if (added) {
        listeds_.push_back({stated, local.is_default});
        layout_.groups.push_back({.name = name, .backend = local.backend});
      }
      const uint32_t index = entry->second;
      listeds_[index].seen_by[rank] = &local;
      if (!earlier.empty()) listeds_[earlier.back()].was_remade = listeds_[index].was_remade = true;
      earlier.push_back(index);
      memberships.push_back({index});
    }
  }

  void Complete(Layout::Group& group, const ListedGroup& listed) const {
    if (listed.is_default) {
      group.members.resize(layout_.world_size);
      std::iota(group.members.begin(), group.members.end(), 0);
    } else if (listed.stated != nullptr) {
      group.members = *listed.stated;
    } else {
      for (const auto& [rank, local] : listed.seen_by) group.members.push_back(rank);
    }
    bool from_start = true;
    bool shifted = false;
    for (const auto& [rank, local] : listed.seen_by) {
      group.timeout = std::max(group.timeout, local->timeout);
      from_start &= DumpOf(rank)->from_start;
      shifted |= local->messages_shift_numbers;
    }
    if (shifted) group.numbering = Layout::Numbering::kCounted;
    if ((shifted || listed.was_remade) && !from_start)
      group.numbering = Layout::Numbering::kUnknown;
  }

  void AddMemberships(uint32_t index) {
    const ListedGroup& listed = listeds_[index];
    const Layout::Group& group = layout_.groups[index];
    const bool has_messages = std::ranges::any_of(
        listed.seen_by, [](const auto& entry) { return entry.second->has_messages; });
    for (Rank member = 0; member < group.members.size(); ++member) {
      const Rank rank = group.members[member];
      const Dump* dump = DumpOf(rank);
      if (dump == nullptr) continue;
      if (const auto seen = listed.seen_by.find(rank); seen != listed.seen_by.end()) {
        layout_.members[rank][seen->second - dump->groups.data()].rank = member;
        continue;
      }
      const Status* status =
          dump->from_start || listed.was_remade ? nullptr : StatusOf(rank, listed);
      const bool is_idle = status != nullptr && status->enqueued == status->completed;
      if (is_idle && !has_messages) {
        const int64_t made = status->enqueued + (listed.seen_by.begin()->second->hooked ? 1 : 0);
        layout_.members[rank].push_back(
            {index, member, {static_cast<uint64_t>(std::max<int64_t>(made, 0)), {}, true}});
      } else if (dump->from_start || (is_idle && OnlyMessages(index))) {
        layout_.members[rank].push_back({index, member});
      } else {
        layout_.members[rank].push_back({index, member, {0, CallCount::Bound::kAtLeast}});
      }
    }
  }

  // Then it does not matter how many collectives a member has made.
  bool OnlyMessages(uint32_t index) {
    const auto [known, added] = only_messages_.try_emplace(index, true);
    if (!added) return known->second;
    for (const auto& [rank, local] : listeds_[index].seen_by) {
      const Dump& dump = *DumpOf(rank);
      for (const Entry& entry : dump.entries) {
        if (&dump.groups[entry.group] == local &&
            !catalogue_.operations[entry.operation].is_message()) {
          return known->second = false;
        }
      }
    }
    return true;
  }

  // Of a member that lists no call of the group.
  const Status* StatusOf(Rank rank, const ListedGroup& listed) {
    const Dump& dump = *DumpOf(rank);
    const LocalGroup* theirs = listed.seen_by.begin()->second;
    const auto [ids, added] = ids_by_order_.try_emplace(rank);
    if (added) ids->second = IdsByOrder(dump);
    std::optional<int64_t> id;
    if (const auto found = ids->second.find(theirs->name); found != ids->second.end()) {
      id = found->second;
    } else if (listed.is_default && theirs->id == 0) {
      id = 0;
    }
    const auto status = id ? dump.statuses.find(*id) : dump.statuses.end();
    return status == dump.statuses.end() ? nullptr : &status->second;
  }

  void AlignMessages() {
    struct Side {
      uint64_t finished = 0;  // Before its oldest pending one.
      bool has_pending = false;
    };
    std::map<Layout::PairKey, std::pair<Side, Side>> sides;
    for (const auto& [rank, file] : job_.files) {
      const std::vector<Layout::Membership>& memberships = layout_.members[rank];
      for (const Entry& entry : file->dump.entries) {
        const Operation& operation = catalogue_.operations[entry.operation];
        const auto key = layout_.PairOf(memberships[entry.group], operation);
        if (!key) continue;
        Side& side =
            operation.role == Operation::Role::kSend ? sides[*key].first : sides[*key].second;
        side.has_pending |= entry.state != Entry::State::kFinished;
        if (!side.has_pending) ++side.finished;
      }
    }
    for (const auto& [key, both] : sides) {
      const auto is_whole = [&, group = std::get<0>(key)](Rank member) {
        const Dump* dump = DumpOf(layout_.groups[group].members[member]);
        return dump != nullptr && dump->from_start;
      };
      const uint64_t meet = std::max(both.first.finished, both.second.finished);
      layout_.pairs[key] =
          is_whole(std::get<1>(key)) && is_whole(std::get<2>(key))
              ? Layout::Pair{true}
              : Layout::Pair{false, meet - both.first.finished, meet - both.second.finished};
    }
  }

  Layout& layout_;
  const Job& job_;
  const Catalogue& catalogue_;
  std::map<std::string, std::set<const Ranks*>> stated_;
  // By name, whether on a device, stated members, and how often the name was used before.
  std::map<std::tuple<std::string, bool, const Ranks*, size_t>, uint32_t> indices_;
  std::vector<ListedGroup> listeds_;
  std::map<Rank, std::map<std::string, int64_t>> ids_by_order_;
  std::map<uint32_t, bool> only_messages_;
};

}  // namespace

Layout::Layout(const Job& job, const Catalogue& catalogue) {
  LayoutBuilder(*this, job, catalogue).Build();
}

std::optional<Layout::PairKey> Layout::PairOf(const Membership& membership,
                                              const Operation& message) const {
  if (message.own != membership.rank || !message.peer ||
      *message.peer >= groups[membership.group].members.size()) {
    return std::nullopt;
  }
  return message.role == Operation::Role::kSend
             ? PairKey{membership.group, membership.rank, *message.peer}
             : PairKey{membership.group, *message.peer, membership.rank};
}

}  // namespace lockstep::dumps
