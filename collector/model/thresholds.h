// Every timer and threshold that a verdict depends on, with its reason. Alignment's weights are in
// checks/alignment/costs.h. None has been calibrated on a cluster.
#pragma once

#include <cstddef>

#include "collector/model/units.h"

namespace lockstep::thresholds {

// ---- Hearing from processes ----

// Senders report every second, or every ten before their process joins a group.
inline constexpr Micros kSilence = 4 * kSecond;
inline constexpr Micros kSilenceBeforeJoining = 25 * kSecond;
// A sender that runs never leaves so much of its own time between two batches.
inline constexpr Micros kSuspension = 2500 * kMillisecond;
// Counted from when the silence was seen: a collector that was itself held up has not listened.
inline constexpr Micros kConfirmUnreachable = 6 * kSecond;
// The GPU is polled every 25 ms, so an answer this old means that the driver holds up our queries.
inline constexpr Micros kDriverBlocked = 2 * kSecond;
// The rank that made a grown communicator's id reports that within a second.
inline constexpr Micros kWaitForAlias = 5 * kSecond;

// ---- Waiting for more records, which spares the user a revision ----

// Members' records of one call arrive a poll apart.
inline constexpr Micros kWaitForCalls = 70 * kMillisecond;
// Ranks make a group within moments of each other, and the majority needs them all.
inline constexpr Micros kWaitForMembers = 150 * kMillisecond;
// A missing key usually leads to unequal calls within the step, and that error says it all.
inline constexpr Micros kWaitForUnequalCalls = 200 * kMillisecond;
// Each process reports by itself, so the cause of an end may be heard of after that end.
inline constexpr Micros kWaitForPeersEnds = 120 * kMillisecond;
inline constexpr Micros kWaitForCauseOfFailure = 300 * kMillisecond;
inline constexpr Micros kWaitForCauseOfKill = kSecond;
// Longer than a heartbeat, which may show that a call timed out on a rank that lives on.
inline constexpr Micros kWaitBeforeBlamingFailure = 1500 * kMillisecond;
// A launcher says that it was interrupted only once it has ended its ranks.
inline constexpr Micros kWaitForLauncher = 5 * kSecond;
// No timer above is longer, so an attempt without news for this long needs no check.
inline constexpr Micros kLongestTimer = 6 * kSecond;

// ---- Ends ----

// Time for a signalled job to save a checkpoint. One that runs on has ignored the signal.
inline constexpr Micros kSignalLasts = 600 * kSecond;
// A signal that came longer before a call has nothing to do with it.
inline constexpr Micros kSignalExplains = 60 * kSecond;
// A launcher's report of its signal may be a heartbeat ahead of the rank's own clock.
inline constexpr Micros kSignalLead = kSecond;
// Ranks that fail for one reason die together. One that dies later has lost them.
inline constexpr Micros kSimultaneousEnds = 1500 * kMillisecond;
// An attempt's calls are let go so long after all its processes ended, or after they fell silent.
inline constexpr Micros kRetireEnded = 3600 * kSecond;
inline constexpr Micros kRetireSilent = 24 * kRetireEnded;
// Or sooner, once so many have begun after it. A console can still show the newest.
inline constexpr size_t kEndedAttemptsKept = 16;
// A report on a rank's end may cite its last calls, in groups that it has just closed.
inline constexpr size_t kClosedGroupsKept = 64;
// Time for a launcher to end the other ranks on every node: torchrun gives them 30 s.
inline constexpr Micros kWaitForRestart = 60 * kSecond;

// ---- Waits ----

// Most calls are over sooner, so younger ones are not searched for cycles.
inline constexpr Micros kShortestWaitInCycle = 20 * kMillisecond;
// A rank that reports seldom does so once after standing still for 250 ms, and that must be enough.
inline constexpr Micros kStandstillInCycle = 200 * kMillisecond;
// A heartbeat's length: a shorter wait may be over without our having heard.
inline constexpr Micros kShortestWait = kSecond;
// Long enough for a call that can finish alone to have done so.
inline constexpr Micros kConfirmCycle = 2 * kSecond;
// Longer than a usual step, and than a usual checkpoint.
inline constexpr Micros kNoteAfter = 10 * kSecond;
inline constexpr Micros kWarnAfter = 300 * kSecond;
// NCCL tries for a minute to reach a peer that has exited, and then closes without it.
inline constexpr Micros kCloseRetries = 120 * kSecond;
// A backend starts its clock a moment before the call is recorded.
inline constexpr Micros kTimeoutSlack = 100 * kMillisecond;
// A wait that was watched from outside, and is shorter, is most likely for a slow step.
inline constexpr Micros kWarnAfterWatching = 3 * kSecond;
// A survey of waits takes a tenth of this for each process. It takes half of that for each wait,
// since a job whose ranks all wait leaves little else to do.
inline constexpr Micros kSurveyIntervalPerProcess = 1;
inline constexpr Micros kSurveyIntervalPerWait = 3;

// ---- Routines ----

// Enough for keys to be trusted, and for a report to show what is usual.
inline constexpr uint32_t kRepeatsOfRoutine = 4;
// Comparing all routines takes a microsecond or two for each process.
inline constexpr Micros kRoutineTryInterval = 500 * kMillisecond;
inline constexpr Micros kRoutineTryIntervalPerProcess = 15;
// Filing the deferred calls of so many processes takes about as long as a turn of reading.
inline constexpr size_t kCaughtUpPerCheck = 4096;

// ---- Program or machine ----

// A host is read at least every ten seconds, and a rank may take a while to fail of what happened.
inline constexpr Micros kSymptomLead = 30 * kSecond;
inline constexpr Micros kSymptomLag = 15 * kSecond;
// The cgroup is read every second, and a kill ends its process as soon as the memory is freed.
inline constexpr Micros kOomKillLead = 10 * kSecond;

// ---- Slowdowns. A part of 20 is one twentieth ----

// Laps come a report apart. A rank that hands in none for so long has left the loop.
inline constexpr Micros kWaitForLaps = 5 * kSecond;
// How often the shim asks the GPU which calls have finished.
inline constexpr Micros kDevicePoll = 25 * kMillisecond;
// Groups connect and kernels are compiled in the first rounds, and caches fill in the next few.
inline constexpr uint32_t kRoundsOfSetUp = 2;
inline constexpr uint32_t kRoundsOfWarmUp = 12;
// A rank is late in a round by at least this time, and by this part of the rest of the round.
inline constexpr Micros kLate = 2 * kMillisecond;
inline constexpr Micros kLatePart = 10;
// Jitter makes every rank late now and then, so ranks that take turns must be later than this.
inline constexpr Micros kVeryLate = 20 * kMillisecond;
inline constexpr Micros kVeryLatePart = 2;
// Ranks that work for less than this part of a late rank's delay have no such task at that point.
inline constexpr Micros kRolesPart = 20;
// Fewer rounds are single stalls, which the wait graph reports. Less time is not worth a look.
inline constexpr uint32_t kLateRounds = 3;
inline constexpr Micros kLeastLost = kSecond;
// Of the time that it lasts. The more like noise a cause is, the more it must cost.
inline constexpr Micros kSignificantPart = 20;
inline constexpr Micros kSignificantGcPart = 33;
inline constexpr Micros kSignificantTurnsPart = 10;
inline constexpr Micros kSignificantDevicePart = 8;
inline constexpr Micros kSignificantNetworkPart = 6;
// One that has cost less of the time since it began is forgotten.
inline constexpr Micros kFadedPart = 50;
// A slow rank loses so many times what the median rank does. Noise gives a rank a sliver.
inline constexpr Micros kStandsOutFactor = 4;
inline constexpr Micros kSliverPart = 5;
// A line that is cited has this part of the delay.
inline constexpr Micros kPlacePart = 8;
// A slow call takes this much longer than usual, and so many times its usual time longer.
inline constexpr Micros kSlowCall = 10 * kMillisecond;
inline constexpr Micros kSlowCallFactor = 2;
// No network in a cluster is slower, for each member, so a call's usual time is never longer.
inline constexpr uint64_t kLeastBytesPerMicrosecond = 100;
// A backend's threads are not sampled. Where the sampled one lacks a core, so may as many others.
inline constexpr Micros kStarvedThreads = 4;

// ---- Evidence ----

// Ranks that have agreed on a key so often mean the same thing by it.
inline constexpr uint32_t kRoundsToTrustKey = 3;
inline constexpr uint32_t kCallsToTrustKey = 8;
// After it has differed. The run must outgrow the differences, or chance would supply one.
inline constexpr uint32_t kCallsToTrustKeyAgain = 16;
inline constexpr uint32_t kCallsToOutweighDifference = 4;
// Ranks whose counter has risen together so often, or that have made two calls in one order so
// often, are meant to. No more calls than these are read to see that.
inline constexpr uint32_t kRoundsInStep = 3;
inline constexpr uint64_t kCallsReadForRoundsInStep = 4096;
// A counter on which ranks have differed within so many calls counts a rank's own data.
inline constexpr uint64_t kCallsToShareCounter = 64;
// Messages that filled their buffer so often in a row are meant to.
inline constexpr uint64_t kFullMessagesToTrust = 2;
// Calls past a difference that tell a skip from a swap. More would push its cause out.
inline constexpr uint64_t kCallsPastDifferentKey = 64;
inline constexpr uint64_t kCallsPastDivergence = 256;
// A key changes at least once in so many calls. A phase or a file name is only context.
inline constexpr size_t kCallsPerChangeOfKey = 3;
// Fewer calls after a gap may be a part of one step, whose inner loop would pass for the whole.
inline constexpr size_t kCallsThatShowHistory = 32;
// When a larger share of ranks has left its usual order, the program has simply moved on.
inline constexpr size_t kRanksPerDeviatingRank = 2;
// In a snapshot of a standstill, a rank has a call queued behind the one that it waits in, and
// the ranks that wait far outnumber the culprits.
inline constexpr size_t kPendingAtStandstill = 2;
inline constexpr size_t kWaitingPerCulpritAtStandstill = 2;

// Ranks are suspected for their silence alone only if at most one in so many is silent, or one in
// all. A launcher often ends more than that before their own timeouts have passed.
inline constexpr size_t kRanksPerSilentSuspect = 8;
// Without a history, it takes so many calls of one kind to outvote one of another.
inline constexpr size_t kVotesPerOddCall = 2;

}  // namespace lockstep::thresholds
