#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/facts/interning.h"
#include "collector/facts/roster.h"
#include "collector/facts/routines.h"
#include "collector/model/model.h"

namespace lockstep {

// How many calls a member has made on a channel.
struct CallCount {
  enum class Bound { kExactly, kAtLeast };

  uint64_t calls = 0;
  Bound bound = Bound::kExactly;
  bool have_finished = false;  // Otherwise it is unknown whether those not yet stated have.
};

enum class Blocking {
  kUntilFinished,
  kUntilLaunched,  // Inside the backend, which may be connecting to a peer.
  kPerhaps,        // The source does not know whether the thread waits.
  kNoLonger,
};

// What a source states about one process. Whatever it leaves out is unknown. Times are on the
// process's own clock.
class Facts {
 public:
  struct Introduction {
    uint64_t id = 0;
    std::string host;
    uint32_t pid = 0;
    std::vector<uint32_t> ancestors;
    Micros started_unix_us = 0;
    bool missed_start = false;
    std::optional<Micros> started_monotonic_us;
  };

  Facts(Model& model, Introduction introduction);
  // For a second source that speaks of the same process.
  Facts(Model& model, Process& process) : model_(model), process_(process) {}

  const Process& process() const { return process_; }

  // ---- Who it is ----
  void LauncherSays(Process::Identity identity);
  // For a source that knows this without a group.
  void IsRank(const std::string& job, Rank rank, uint32_t world_size);
  void CallsItsJob(const JobName& name);

  // ---- Its groups ----
  // Null if the member cannot exist, or another process has announced it.
  Member* Announces(GroupAnnouncement announcement, Stack made_at, bool began_joining);
  void Aliases(uint64_t key, uint64_t same_as);
  void BeginsJoin(PendingJoin join);
  void EndsJoin(const Member& member, std::optional<Micros> failed_us);
  void BeginsClose(Member& member, Closing closing);
  void EndsClose(Member& member);

  // ---- Its calls ----
  // These are null when the model has no more room.
  Sequence* Collectives(Member& member, Channel::Type type);
  // A receive without a peer is from anyone.
  Sequence* Messages(Member& member, bool sends, std::optional<Rank> peer, int32_t tag);
  void HasMade(Sequence& sequence, CallCount count);
  // Members number these calls differently.
  void CannotNumber(Sequence& sequence);
  void Enters(Sequence& sequence, const EnteredCall& entered);
  // A folded call that has finished already, after so long without progress in its group.
  void Passes(Sequence& sequence, const EnteredCall& entered, Micros duration);
  // Another call of this one's group has finished.
  void Progresses(uint64_t call_id, Micros time_us);
  // Before it enters a ragged exchange whose counts are folded.
  void Balances(Sequence& sequence, uint64_t position, uint32_t balance);
  // What was folded in its ragged exchange at this position.
  void Exchanged(Sequence& sequence, uint64_t position, std::vector<uint64_t> send_counts,
                 std::vector<uint64_t> receive_counts, std::optional<std::vector<uint64_t>> shape);
  // A call that takes no position. There is no reason if there is nothing to compare.
  void EntersUnplaced(std::optional<Unchecked> reason);
  void Finishes(uint64_t call_id, Micros time_us);
  void Fails(uint64_t call_id, Micros time_us);
  void IsRefused(uint64_t call_id);
  void IsStoppedByGuard(Member& member, GuardStop stop);
  void LosesSightOf(uint64_t call_id);
  void Blocks(uint64_t call_id, uint32_t thread, Blocking blocking);
  void Reaches(uint64_t call_id, StreamProgress progress, Micros time_us);
  // Since its last entry or finish, by samples that were `interval` apart.
  void WasSeen(uint32_t thread, Sample sample, Micros interval);
  // Between its folded calls. Only the own time, the wait and the longest gap are read.
  void Spent(const Lap& part, bool on_stream);
  void WasSeenToSpend(Sample sample, bool beside_calls, Micros interval);
  // Its counts of calls become lower bounds, and what it waited in is unknown.
  void LostCalls(uint64_t calls);

  // ---- Calls that only repeat a step ----
  // Needed only for a step's first call, or for an observer.
  void Defers(Sequence& sequence, uint64_t position, const EnteredCall& entered,
              std::optional<Micros> duration);
  void HasDeferred(uint64_t more_calls, uint64_t finished_steps);
  // Returns how many deferred steps are skipped. Each call after those is then stated by HadMade.
  uint64_t LeavesRoutine(const Routine& routine);
  void HadMade(Sequence& sequence, const EnteredCall& entered, bool has_finished);

  // ---- Where it is, and how it ends ----
  void HasStacks(std::vector<ThreadStack> stacks);
  void WasWatched(std::shared_ptr<const Observation> watch) { process_.watch = std::move(watch); }
  void IsStopped(bool stopped, Micros time_us);
  void DeviceFaults(Process::DeviceFault fault);
  void Raises(Process::Exception exception);
  void Signals(uint32_t pid, uint32_t signal, Micros time_us);
  void Ends(Process::End end);
  void CannotSee(const std::string& limitation);
  // A library that only a newer lockstep knows is passed over.
  void SetsUpUnseen(std::string_view library);
  void BeginsTest(Process::Test test);
  void HostShows(HostEvidence evidence);
  // What it said of its own failure. It need have no rank, and `attempt` must have a testimony.
  void Testifies(Attempt& attempt, Testimony testimony);

  // ---- As of when ----
  // All that was stated still holds at `time_us`, and more will follow.
  void Confirms(Micros time_us, Micros completion_lag_us, bool follows_previous, bool has_news);
  // It held at one moment, no earlier than `time_us`.
  void WasSoOnce(Micros time_us, Process::Snapshot snapshot);
  void FallsSilent();

 private:
  Channel* ChannelOf(Group& group, Channel::Type type, Rank sender, Rank receiver, int32_t tag);
  void MarkUnsettled(Channel& channel);
  Arrivals* Place(Sequence& sequence, const EnteredCall& entered);
  void AddPending(Sequence& sequence, const EnteredCall& entered, uint64_t launch);
  void ForgetHandledFailures(Micros succeeded_us);
  PendingCall* Pending(uint64_t call_id);
  void RemovePending(PendingCall& call);
  void NoteGoing();
  void NoteWaits();

  Model& model_;
  Process& process_;
};

}  // namespace lockstep
