#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "collector/guard/key_memory.h"

namespace lockstep {

// Time reaches the guard as ticks, so that none passes while it is suspended.
inline constexpr int kGuardTickMs = 250;
// For a connection to be made, or a member to join a group that it is known to have made.
inline constexpr uint32_t kGuardTicksToAppear = 5000 / kGuardTickMs;

// Hears the statements of groups' members, and answers each with a verdict. It does no I/O.
class Referee {
 public:
  using Send = std::function<void(uint64_t connection, const guard::Reply& reply)>;

  explicit Referee(Send send) : send_(std::move(send)) {}

  void Take(uint64_t connection, guard::Request request);
  void Disconnect(uint64_t connection);
  void Tick();

 private:
  using SeatId = std::pair<uint64_t, uint64_t>;  // The connection, and its number for the member.

  // The members' calls at one position.
  struct Round {
    std::vector<StatedCall> calls;
    bool was_hurried = false;  // A member may have launched its call.
  };

  struct Table {
    guard::Join first;
    std::map<uint32_t, SeatId> seated;
    uint32_t joined = 0;
    uint64_t judged = 0;
    std::deque<Round> rounds;
    KeyMemory keys;
    uint32_t ticks_short_of_members = 0;
    std::optional<uint64_t> deserted_from;  // The first call that a member left without making.
    std::optional<guard::Reply> breach;
    std::optional<guard::Reply> unguarded;
  };

  struct Seat {
    std::shared_ptr<Table> table;
    uint32_t rank = 0;
    uint32_t global_rank = 0;
    uint64_t stated = 0;
  };

  void Join(SeatId id, const guard::Join& join);
  void State(SeatId id, Seat& seat, guard::Statement statement);
  void Hurry(SeatId id, Table& table, uint64_t position);
  void Leave(SeatId id);
  void CloseToNewcomers(const Table& table);

  void JudgeFullRounds(Table& table);
  // False if the members that are present see no reason to stop.
  bool Stop(Table& table, uint64_t position);
  void Break(Table& table, guard::Reply breach);
  void GiveUp(Table& table, const std::string& reason);
  void Tell(SeatId id, guard::Reply reply) const;
  void TellAll(const Table& table, const guard::Reply& reply) const;

  Send send_;
  std::map<SeatId, Seat> seats_;
  std::multimap<uint64_t, std::shared_ptr<Table>> filling_;  // By group, oldest first.
};

}  // namespace lockstep
