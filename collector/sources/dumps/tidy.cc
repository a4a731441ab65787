// PyTorch's recorders differ in how they write a batch, a completion and a failure. This brings
// their entries to one form.
#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "collector/sources/dumps/dump.h"

namespace lockstep::dumps {
namespace {

using Role = Operation::Role;
using State = Entry::State;

// A group that is destroyed and made again may keep its id, but its numbers start over.
void SplitRemadeGroups(Dump& dump, const Catalogue& catalogue) {
  std::vector<uint32_t> current(dump.groups.size());
  std::iota(current.begin(), current.end(), 0);
  std::vector<int64_t> last_seq(dump.groups.size());
  for (Entry& entry : dump.entries) {
    const uint32_t first = entry.group;
    if (catalogue.operations[entry.operation].role == Role::kCollective &&
        std::exchange(last_seq[first], entry.collective_seq) > 1 && entry.collective_seq == 1) {
      current[first] = dump.groups.size();
      dump.groups.push_back(dump.groups[first]);
    }
    entry.group = current[first];
  }
}

void Survey(Dump& dump, const Catalogue& catalogue) {
  const std::vector<Entry>& entries = dump.entries;
  const bool has_holes =
      !entries.empty() &&
      std::cmp_not_equal(entries.back().record - entries.front().record + 1, entries.size());
  dump.from_start = !has_holes && (entries.empty() || entries.front().record == 0);
  if (!entries.empty()) dump.first_us = entries.front().created_us;
  std::vector<bool> seen(dump.groups.size());
  for (const Entry& entry : entries) {
    LocalGroup& group = dump.groups[entry.group];
    const bool is_message = catalogue.operations[entry.operation].is_message();
    if (!seen[entry.group]) {
      dump.from_start &= entry.collective_seq <= 1 && entry.p2p_seq <= 1;
    } else if (is_message && !has_holes) {
      group.messages_shift_numbers |=
          !group.hooked && entry.collective_seq != group.last_collective_seq;
    }
    seen[entry.group] = true;
    group.has_messages |= is_message || entry.p2p_seq > 0;
    group.messages_shift_numbers |= is_message && (dump.numbers_messages_too || entry.p2p_seq == 0);
    group.last_collective_seq = entry.collective_seq;
    group.last_p2p_seq = entry.p2p_seq;
    dump.first_us = std::min(dump.first_us, entry.created_us);
    dump.last_us = std::max({dump.last_us, entry.created_us, entry.completed_us});
  }

  std::set<int64_t> listed;
  for (const LocalGroup& group : dump.groups) listed.insert(group.id);
  bool has_completed = false;
  for (const auto& [id, status] : dump.statuses) {
    has_completed |= status.completed >= 0;
    if (status.enqueued >= 0 && !listed.contains(id)) dump.from_start = false;
  }
  dump.pending_only = has_completed && !dump.from_start && !dump.cut_off &&
                      std::ranges::count(entries, State::kFinished, &Entry::state) == 0 &&
                      std::ranges::count(entries, State::kRetired, &Entry::state) == 0;
}

// The parts of a batch stay "scheduled" for ever: only the entry that ends it has a state.
void CloseBatches(Dump& dump, const Catalogue& catalogue) {
  std::vector<Entry> calls;
  calls.reserve(dump.entries.size());
  size_t closed = 0;
  for (const Entry& entry : dump.entries) {
    const Role role = catalogue.operations[entry.operation].role;
    const auto continues = [&](const Entry& part) {
      return part.group == entry.group && part.state != State::kFinished &&
             (catalogue.operations[part.operation].is_message()
                  ? role == Role::kEndOfBatch
                  : part.collective_seq == entry.collective_seq);
    };
    if (role == Role::kEndOfBatch) {
      for (size_t i = calls.size(); i > closed && continues(calls[i - 1]); --i) {
        Entry& part = calls[i - 1];
        const bool is_collective = !catalogue.operations[part.operation].is_message();
        if (is_collective && i < calls.size()) break;
        part.state = entry.state;
        part.completed_us = entry.completed_us;
        part.stands_for_batch = is_collective;
      }
      closed = calls.size();
    } else if (role == Role::kCollective && calls.size() > closed && continues(calls.back())) {
      calls.back().stands_for_batch = true;
    } else {
      calls.push_back(entry);
    }
  }
  dump.entries = std::move(calls);
}

// Whether the group's status, which counts either collectives or messages, has passed this call.
bool IsPassedByStatus(const Dump& dump, const Entry& entry, bool is_message) {
  const LocalGroup& group = dump.groups[entry.group];
  const auto found = dump.statuses.find(group.id);
  if (found == dump.statuses.end() || group.hooked || !group.on_device) return false;
  const Status& status = found->second;
  if (!is_message) return !group.has_messages && entry.collective_seq <= status.completed;
  // Without completed entries, a batch's parts are listed but its end is not.
  return dump.pending_only &&
         (status.enqueued == status.completed ||
          (status.enqueued == group.last_p2p_seq && entry.p2p_seq <= status.completed));
}

void DecideStates(Dump& dump, const Catalogue& catalogue) {
  std::vector<bool> went_on(dump.groups.size());
  for (auto entry = dump.entries.rbegin(); entry != dump.entries.rend(); ++entry) {
    const Operation& operation = catalogue.operations[entry->operation];
    const LocalGroup& group = dump.groups[entry->group];
    // A device runs a group's collectives in order.
    const bool overtaken = group.on_device && !operation.is_message() && went_on[entry->group];
    if (entry->state == State::kRetired) {
      // Only NCCL's watchdog means a failure by that. Others never learn of a completion.
      const bool failed = operation.backend == "nccl" && !group.hooked && !went_on[entry->group] &&
                          !operation.is_message() && !IsPassedByStatus(dump, *entry, false);
      // Gloo once recorded a call that timed out as it did one that finished, but a rank that went
      // on had got through it.
      const bool is_open = !group.on_device && entry == dump.entries.rbegin() &&
                           RulesOf(operation.spec.signature.operation).needs_every_member;
      if (!is_open) entry->state = failed ? State::kFailed : State::kFinished;
    } else if (overtaken || IsPassedByStatus(dump, *entry, operation.is_message())) {
      entry->state = State::kFinished;
    }
    if (entry->state == State::kFinished && !operation.is_message()) went_on[entry->group] = true;
  }
}

}  // namespace

void Tidy(Dump& dump, const Catalogue& catalogue) {
  if (!std::ranges::is_sorted(dump.entries, {}, &Entry::record)) {
    std::ranges::stable_sort(dump.entries, {}, &Entry::record);
  }
  const auto is_repeat = [](const Entry& a, const Entry& b) { return a.record == b.record; };
  dump.entries.erase(std::unique(dump.entries.begin(), dump.entries.end(), is_repeat),
                     dump.entries.end());
  SplitRemadeGroups(dump, catalogue);
  Survey(dump, catalogue);
  CloseBatches(dump, catalogue);
  DecideStates(dump, catalogue);
}

}  // namespace lockstep::dumps
