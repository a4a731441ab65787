#include "tests/support/paced_job.h"

#include <algorithm>
#include <stdexcept>

namespace lockstep::testing {

PacedJob::PacedJob(Rank ranks, const std::vector<Ranks>& subgroups, uint64_t seed)
    : groups_(JobPlan(ranks).groups), random_(seed) {
  groups_.insert(groups_.end(), subgroups.begin(), subgroups.end());
  for (Rank rank = 0; rank < ranks; ++rank) {
    ranks_.push_back(
        {FakeProcess(
             {.rank = rank, .world_size = ranks, .host = "node" + std::to_string(rank / 2)}),
         static_cast<Micros>(random_() % (3600 * kSecond))});
    for (uint32_t group = 0; group < groups_.size(); ++group) {
      if (std::ranges::count(groups_[group], rank) == 0) continue;
      process(rank).Join(group, groups_[group]);
      process(rank).EndJoin(group);
    }
  }
  Deliver(true);
}

void PacedJob::Run(int64_t steps, const Body& body) {
  for (const int64_t end = step_ + steps; step_ < end; ++step_) {
    for (Rank rank = 0; rank < ranks_.size(); ++rank) {
      for (Act& act : body(rank, step_)) ranks_[rank].acts.push_back(std::move(act));
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (Rank rank = 0; rank < ranks_.size(); ++rank) {
        while (Advance(rank)) has_moved = true;
      }
    }
    if (std::ranges::any_of(ranks_, [](const PacedRank& rank) { return !rank.acts.empty(); }))
      throw std::logic_error("the ranks' calls do not match");
    entries_.clear();
    Deliver(step_ + 1 == end);
  }
}

Micros PacedJob::Length() const {
  return std::ranges::max_element(ranks_, {}, &PacedRank::now)->now;
}

bool PacedJob::Advance(Rank number) {
  PacedRank& rank = ranks_[number];
  if (rank.acts.empty()) return false;
  Act& act = rank.acts.front();
  if (!act.call) {
    Work(rank, act, act.time);
    rank.now += act.time;
    rank.acts.pop_front();
    return true;
  }
  Op& call = *act.call;
  if (!rank.entered) {
    const bool sends = call.operation == "send";
    CallKey key{call.group, 0, 0, 0};
    if (call.is_message()) key = {0, sends ? number : call.peer, sends ? call.peer : number, 0};
    const uint64_t position = rank.positions[key]++;
    std::get<3>(key) = position;
    entries_[key][number] = rank.now;
    if (has_counter) call.step = step_;
    rank.process.now_us = rank.skew + rank.now;
    rank.entered = {key, rank.process.Enter(call)};
    return true;
  }
  const std::optional<Micros> end = EndOf(call, rank.entered->first, number);
  if (!end) return false;
  const Micros beside = std::min(act.time, *end - rank.now);
  Work(rank, act, beside);
  rank.process.now_us = rank.skew + *end;
  rank.process.Finish(rank.entered->second);
  Work(rank, act, act.time - beside);
  rank.now = std::max(*end, rank.now + act.time);
  rank.entered.reset();
  rank.acts.pop_front();
  return true;
}

// A send waits for nobody, and a call with a root only for the root.
std::optional<Micros> PacedJob::EndOf(const Op& call, const CallKey& key, Rank rank) {
  const Ranks pair{call.operation == "recv" ? call.peer : call.root.value_or(rank)};
  const Ranks& awaited = call.is_message() || call.root ? pair : groups_[call.group];
  const std::map<Rank, Micros>& entries = entries_[key];
  Micros end = ranks_[rank].now;
  for (const Rank other : awaited) {
    if (!entries.contains(other)) return std::nullopt;
    end = std::max(end, entries.at(other));
  }
  return end + call.duration;
}

void PacedJob::Work(PacedRank& rank, const Act& act, Micros time) const {
  if (is_sampled && time > 0) rank.process.Sample(act.activity, time, act.line);
}

void PacedJob::Deliver(bool from_all) {
  engine.SetTime(1'800'000'000 * kSecond + Length());
  Ranks order = groups_[0];
  std::shuffle(order.begin(), order.end(), random_);
  for (const Rank rank : order) {
    if (from_all || random_() % 3 != 0) engine.Ingest(process(rank).Take().bytes);
  }
  engine.Check();
}

}  // namespace lockstep::testing
