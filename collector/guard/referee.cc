#include "collector/guard/referee.h"

#include <algorithm>

#include "collector/guard/explanation.h"

namespace lockstep {
namespace {

using ReplyKind = guard::Reply::Kind;

constexpr size_t kMaxOpenRounds = 32768;

guard::Reply Unguarded(const std::string& reason) {
  return {.kind = ReplyKind::kUnguarded, .text = reason};
}

}  // namespace

void Referee::Take(uint64_t connection, guard::Request request) {
  const SeatId id(connection, request.member);
  if (const auto* join = std::get_if<guard::Join>(&request.body)) return Join(id, *join);
  if (std::holds_alternative<guard::Leave>(request.body)) return Leave(id);
  const auto seat = seats_.find(id);
  if (seat == seats_.end()) return Tell(id, Unguarded("the connection between nodes was lost"));
  const std::shared_ptr<Table> table = seat->second.table;
  if (auto* statement = std::get_if<guard::Statement>(&request.body)) {
    State(id, seat->second, std::move(*statement));
  } else if (const auto* impatience = std::get_if<guard::Impatience>(&request.body)) {
    Hurry(id, *table, impatience->position);
  } else if (const auto* withdrawal = std::get_if<guard::Withdrawal>(&request.body)) {
    Break(*table, {.broken_from = withdrawal->from, .text = withdrawal->explanation});
  }
}

// A restarted job makes its groups again under the same numbers, and so may another job.
void Referee::Join(SeatId id, const guard::Join& join) {
  if (seats_.contains(id) || join.rank >= join.size) return;
  std::shared_ptr<Table> table;
  for (auto [each, end] = filling_.equal_range(join.group); each != end; ++each) {
    const guard::Join& first = each->second->first;
    const bool same_store = first.host == join.host || first.host.empty() || join.host.empty();
    if (same_store && first.size == join.size && !each->second->seated.contains(join.rank))
      table = each->second;
  }
  if (!table) {
    table = std::make_shared<Table>(Table{join});
    filling_.emplace(join.group, table);
  }
  if (table->first.host.empty()) table->first.host = join.host;
  table->first.strict &= join.strict;
  table->seated[join.rank] = id;
  seats_[id] = {table, join.rank, join.global_rank};
  if (++table->joined == join.size) CloseToNewcomers(*table);
  if (table->breach) Tell(id, *table->breach);
}

void Referee::CloseToNewcomers(const Table& table) {
  for (auto [each, end] = filling_.equal_range(table.first.group); each != end; ++each) {
    if (each->second.get() != &table) continue;
    filling_.erase(each);
    return;
  }
}

void Referee::State(SeatId id, Seat& seat, guard::Statement statement) {
  Table& table = *seat.table;
  const uint64_t position = seat.stated++;
  if (table.breach && position >= table.breach->broken_from) return;
  if (table.unguarded) return Tell(id, *table.unguarded);
  const uint64_t index = position - table.judged;
  if (index >= kMaxOpenRounds) return GiveUp(table, "a member is thousands of calls behind");
  if (index >= table.rounds.size()) table.rounds.resize(index + 1);
  table.rounds[index].calls.push_back({seat.rank, seat.global_rank, std::move(statement)});
  JudgeFullRounds(table);
}

void Referee::JudgeFullRounds(Table& table) {
  while (!table.rounds.empty() && table.rounds.front().calls.size() == table.first.size) {
    if (!Stop(table, table.judged)) {
      TellAll(table, {.kind = ReplyKind::kAgreed, .position = table.judged});
      table.keys.Learn(table.rounds.front().calls);
    }
    if (table.rounds.empty()) return;
    table.rounds.pop_front();
    ++table.judged;
  }
  if (!table.rounds.empty() && table.deserted_from && *table.deserted_from <= table.judged)
    GiveUp(table, "a member has left the group");
}

bool Referee::Stop(Table& table, uint64_t position) {
  const Round& round = table.rounds[position - table.judged];
  const std::span<const StatedCall> calls = round.calls;
  if (calls.empty()) return false;
  std::optional<Objection> objection = ObjectToArguments(calls);
  if (!objection)
    objection = table.first.strict ? ObjectToAnyKeyOrLine(calls) : table.keys.Object(calls);
  if (!objection) return false;
  if (MayBeMiscounted(calls, *objection)) {
    GiveUp(table, "members make a group's collectives in different ways, which it cannot compare");
    return true;
  }

  // The members stay in step only if all drop the same calls, and none has launched one of them.
  const guard::Statement& first = calls.front().statement;
  uint64_t from = position;
  bool stays_in_step = calls.size() == table.first.size && !round.was_hurried;
  for (const StatedCall& call : calls) {
    const guard::Statement& each = call.statement;
    from = std::min(from, position - std::min<uint64_t>(position, each.launched_before));
    stays_in_step &= each.launched_before == first.launched_before &&
                     each.launched_after == first.launched_after;
  }
  guard::Reply reply{.kind = ReplyKind::kRefused,
                     .position = position,
                     .broken_from = from,
                     .reason = objection->reason,
                     .key_name = objection->key_name,
                     .text = ExplainStop(table.first.name, calls, *objection, !stays_in_step)};
  if (stays_in_step) {
    TellAll(table, reply);
  } else {
    Break(table, std::move(reply));
  }
  return true;
}

void Referee::Hurry(SeatId id, Table& table, uint64_t position) {
  // Otherwise the verdict is on its way.
  if (position < table.judged || position - table.judged >= table.rounds.size()) return;
  if (Stop(table, position)) return;
  table.rounds[position - table.judged].was_hurried = true;
  Tell(id, {.kind = ReplyKind::kGoAhead, .position = position});
}

void Referee::Break(Table& table, guard::Reply breach) {
  if (table.breach && table.breach->broken_from <= breach.broken_from) return;
  breach.kind = ReplyKind::kBroken;
  const uint64_t still_open = breach.broken_from - std::min(breach.broken_from, table.judged);
  table.rounds.resize(std::min<uint64_t>(table.rounds.size(), still_open));
  TellAll(table, table.breach.emplace(std::move(breach)));
}

// A member that has no call waiting hears of it with its next.
void Referee::GiveUp(Table& table, const std::string& reason) {
  table.unguarded = Unguarded(reason);
  table.rounds.clear();
  for (const auto& [rank, id] : table.seated) {
    if (seats_.at(id).stated > table.judged) Tell(id, *table.unguarded);
  }
}

void Referee::Leave(SeatId id) {
  const auto seat = seats_.extract(id);
  if (!seat) return;
  Table& table = *seat.mapped().table;
  table.seated.erase(seat.mapped().rank);
  const uint64_t stated = table.joined == table.first.size ? seat.mapped().stated : 0;
  table.deserted_from = std::min(stated, table.deserted_from.value_or(stated));
  CloseToNewcomers(table);
  JudgeFullRounds(table);
}

void Referee::Disconnect(uint64_t connection) {
  for (auto seat = seats_.lower_bound({connection, 0});
       seat != seats_.end() && seat->first.first == connection;) {
    Leave(seat++->first);
  }
}

void Referee::Tick() {
  for (const auto& [group, table] : filling_) {
    if (!table->rounds.empty() && ++table->ticks_short_of_members > kGuardTicksToAppear) {
      GiveUp(
          *table,
          "some members have not reached the guard; start every node with `lockstep run --guard` "
          "and one collector");
    }
  }
}

void Referee::Tell(SeatId id, guard::Reply reply) const {
  reply.member = id.second;
  send_(id.first, reply);
}

void Referee::TellAll(const Table& table, const guard::Reply& reply) const {
  for (const auto& [rank, id] : table.seated) Tell(id, reply);
}

}  // namespace lockstep
