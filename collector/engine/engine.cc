#include "collector/engine/engine.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "all_checks.h"
#include "collector/context/origin.h"
#include "collector/context/test_finder.h"
#include "collector/context/wrong_results.h"
#include "collector/diagnosis/folding.h"
#include "collector/engine/finding_log.h"
#include "collector/facts/settling.h"
#include "collector/facts/upkeep.h"
#include "collector/sources/records/job_deferring.h"
#include "collector/wording/phrases.h"
#include "collector/wording/slowdowns.h"
#include "collector/wording/unseen.h"
#include "collector/wording/wording.h"

namespace lockstep {
namespace {

void Note(std::optional<Interruption>& known, uint32_t signal, Micros now) {
  // A second Ctrl-C must not make a fault of what the first one caused.
  if (!known || now - known->at > thresholds::kSignalLasts) known = {signal, now};
  if (IsNotice(known->signal)) known->signal = signal;
}

Diagnoses RunAll(AllChecks& checks, const CheckInput& input) {
  Diagnoses all;
  uint64_t number = 0;
  const auto run = [&](auto& check) {
    for (Diagnosis& diagnosis : check.Run(input))
      all.emplace_back(std::move(diagnosis)).check = number;
    ++number;
  };
  std::apply([&](auto&... check) { (run(check), ...); }, checks);
  return all;
}

std::vector<UncheckedCalls> UncheckedIn(const Model& model) {
  std::map<Unchecked, uint64_t> calls;
  for (const Attempt& attempt : model.attempts) attempt.CountUnchecked(calls);
  std::vector<UncheckedCalls> unchecked;
  for (const auto& [reason, count] : calls) unchecked.push_back(Word(reason, count));
  std::ranges::stable_sort(unchecked, std::greater{}, &UncheckedCalls::calls);
  return unchecked;
}

// Two launches each lack members of a rendezvous at the same port, but call its host differently.
bool MayHaveSplitJob(const Model& model) {
  std::map<Attempt::GroupKey, const Group*> incomplete;
  for (const Attempt& attempt : model.attempts) {
    for (const Group& group : attempt.groups) {
      if (!group.whole_world || group.announced == group.members.size()) continue;
      const Group& other = *incomplete.try_emplace(group.key, &group).first->second;
      if (other.store_host != group.store_host && other.members.size() == group.members.size())
        return true;
    }
  }
  return false;
}

Verdict VerdictOf(const Report& report) {
  const Severity worst = report.findings.empty() ? Severity::kNote : report.findings[0].severity;
  if (worst == Severity::kError) return Verdict::kFault;
  if (worst == Severity::kWarning) return Verdict::kSuspect;
  return report.collectives == 0 && report.findings.empty() ? Verdict::kUnknown : Verdict::kOk;
}

}  // namespace

struct Engine::State {
  std::vector<Finding> Check(bool is_last) {
    if (concluded) return {};
    concluded = is_last;
    checks.resize(model.attempts.size());
    requests.clear();
    bool has_retired = false;
    for (Attempt& attempt : model.AttemptsOfRun()) {
      if (IsDueToRetire(model, attempt)) {
        checks[attempt.serial] = {};
        test_finders.erase(attempt.serial);
        Retire(model, attempt);
        has_retired = true;
      }
      if (attempt.frozen ||
          (!is_last && checked_at > attempt.active_at + thresholds::kLongestTimer)) {
        continue;
      }
      Check(attempt, is_last);
    }
    if (has_retired || model.now - swept_at > thresholds::kLongestTimer) Sweep();
    // Or a burst of short jobs would set the collector's size for good.
    if (has_retired) malloc_trim(0);
    checked_at = model.now;
    return findings.TakeChanges();
  }

  void Check(Attempt& attempt, bool is_last) {
    CatchUpOnDeferred(attempt, readers, model.now, is_last);
    Settle(attempt, model.now);
    // Deferred calls point into their groups.
    if (attempt.routine.phase == JobRoutine::Phase::kFiling) ReleaseClosedGroups(model, attempt);
    if (!is_last && !known_steps.empty()) TryDeferring(attempt, readers, model.now);
    const CheckInput input{
        attempt,           settings, model.now, is_last, ReportInterval(model.live_processes),
        model.interruption};
    Diagnoses diagnoses = RunAll(checks[attempt.serial], input);
    for (const auto& [process, position] : std::exchange(attempt.wanted_counts, {}))
      requests.push_back({process, position});
    attempt.oldest_wait = -1;
    for (const uint64_t process : std::get<WaitsCheck>(checks[attempt.serial]).awaited())
      requests.push_back({process});
    DateWrongResults(attempt, diagnoses);
    diagnoses = Fold(std::move(diagnoses));
    FindOrigins(attempt, model.now, diagnoses);
    if (model.has_tests) test_finders[attempt.serial].NameTests(attempt, diagnoses);
    findings.Update(attempt, settings, std::move(diagnoses), model.now);
  }

  // The collector that wrote a trace may have ended the job sooner than this one would.
  void ConcludeIfFaultless(Attempt& attempt) {
    if (concluded || attempt.frozen) return;
    Redactor plain;
    const auto is_its_error = [&](const Finding& finding) {
      return finding.attempt_serial == attempt.serial && finding.severity == Severity::kError;
    };
    if (std::ranges::any_of(findings.Findings(plain), is_its_error)) return;
    checks.resize(model.attempts.size());
    Check(attempt, true);
  }

  void Sweep() {
    constexpr size_t kForgottenKept = 65536;
    swept_at = model.now;
    for (const uint64_t id : ForgetProcesses(model)) {
      readers.erase(id);
      furthest_refused.erase(id);
      if (forgotten.insert(id).second) forgotten_in_order.push_back(id);
    }
    for (; forgotten.size() > kForgottenKept; forgotten_in_order.pop_front())
      forgotten.erase(forgotten_in_order.front());
  }

  // A chapter could be read at once, but with a gap. A sender that has gone back to it has no more.
  bool AwaitsEarlierBatch(const pb::Batch& batch, uint64_t next_number) {
    if (!expects_resends || batch.number() <= next_number) return false;
    uint64_t& furthest = furthest_refused[batch.process_id()];
    if (batch.number() <= furthest) return false;
    furthest = batch.number();
    return true;
  }

  Attempt* AttemptOf(uint64_t process) {
    const auto reader = readers.find(process);
    return reader == readers.end() || reader->second.process() == nullptr
               ? nullptr
               : reader->second.process()->attempt;
  }

  Model model;
  Settings settings;
  KnownSteps known_steps;
  StreamReaders readers;
  std::unordered_map<uint64_t, uint64_t> furthest_refused;
  // A second copy of these processes' batches, as in a sender's own file, must not bring them back.
  std::unordered_set<uint64_t> forgotten;
  std::deque<uint64_t> forgotten_in_order;
  Micros swept_at = 0;
  bool expects_resends = false;
  std::deque<AllChecks> checks;
  std::map<uint32_t, TestFinder> test_finders;  // By attempt.
  FindingLog findings;
  std::vector<Request> requests;
  // Parsing a usual batch allocates nothing.
  alignas(8) std::array<char, size_t{64} << 10> scratch;
  google::protobuf::LogSilencer malformed_batches_are_counted_instead;
  uint64_t malformed_batches = 0;
  Micros checked_at = 0;
  Micros news_at = 0;
  bool concluded = false;
};

Engine::Engine(Settings settings) : state_(std::make_unique<State>()) {
  Configure(std::move(settings));
}

Engine::~Engine() = default;

void Engine::Configure(Settings settings) { state_->settings = std::move(settings); }

void Engine::ExpectResends() { state_->expects_resends = true; }

void Engine::SetTime(Micros now) { state_->model.now = std::max(state_->model.now, now); }

Engine::Receipt Engine::Ingest(std::string_view bytes) {
  google::protobuf::Arena arena(state_->scratch.data(), state_->scratch.size());
  pb::Batch& batch = *google::protobuf::Arena::CreateMessage<pb::Batch>(&arena);
  if (!batch.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    ++state_->malformed_batches;
    return {};
  }
  const uint64_t id = batch.process_id();
  auto known = state_->readers.find(id);
  const bool is_new = known == state_->readers.end();
  if (is_new && state_->forgotten.contains(id))
    return {Receipt::Outcome::kRepeated, id, batch.number() + 1, true};
  const uint64_t next_number = is_new ? 0 : known->second.next_number();
  // A sender that folds does not go back far for a collector that has only just started.
  const bool is_oldest_offered = is_new && IsFolded(batch.edition());
  if ((!is_oldest_offered && state_->AwaitsEarlierBatch(batch, next_number)) ||
      (is_new && !batch.has_process()))
    return {Receipt::Outcome::kOutOfTurn, id, next_number};
  if (is_new) known = state_->readers.try_emplace(id, state_->model, state_->known_steps, id).first;
  StreamReader& reader = known->second;
  const StreamDecoder::Result result = reader.Read(batch);
  if (result == StreamDecoder::Result::kMalformed) ++state_->malformed_batches;
  if (batch.records_size() > 0) state_->news_at = state_->model.now;
  static_assert(static_cast<int>(Receipt::Outcome::kMalformed) ==
                static_cast<int>(StreamDecoder::Result::kMalformed));
  const Process* process = reader.process();
  return {static_cast<Receipt::Outcome>(result), id, reader.next_number(),
          process != nullptr && process->end,
          process == nullptr ? 0 : process->identity.world_size};
}

void Engine::Expect(std::span<const uint64_t, kBatchesExpectedTogether> processes) {
  std::array<StreamReader*, kBatchesExpectedTogether> readers{};
  size_t count = 0;
  for (const uint64_t process : processes) {
    const auto known = state_->readers.find(process);
    if (known != state_->readers.end()) readers[count++] = &known->second;
  }
  for (int stage = 0; stage < StreamReader::kPrefetchStages; ++stage) {
    for (StreamReader* reader : std::span(readers).first(count)) reader->Prefetch(stage);
  }
}

const std::vector<Engine::Request>& Engine::requests() const { return state_->requests; }

void Engine::Interrupt(uint32_t signal) {
  Note(state_->model.interruption, signal, state_->model.now);
  for (Attempt& attempt : state_->model.attempts) attempt.active_at = state_->model.now;
}

void Engine::InterruptJobOf(uint64_t process, uint32_t signal) {
  Attempt* attempt = state_->AttemptOf(process);
  if (attempt == nullptr) return;
  Note(attempt->interruption, signal, state_->model.now);
  attempt->active_at = state_->model.now;
}

void Engine::NoteBacklog() {
  for (Attempt& attempt : state_->model.AttemptsOfRun()) attempt.behind_at = state_->model.now;
}

void Engine::FreezeJobOf(uint64_t process) {
  Attempt* attempt = state_->AttemptOf(process);
  if (attempt == nullptr) return;
  state_->ConcludeIfFaultless(*attempt);
  attempt->frozen = true;
}

std::vector<Finding> Engine::Check() { return state_->Check(false); }

std::vector<Finding> Engine::Conclude() { return state_->Check(true); }

void Engine::Freeze() {
  Model& model = state_->model;
  if (model.attempts.size() > model.first_attempt_of_run)
    state_->ConcludeIfFaultless(model.attempts.back());
  state_->concluded = true;
}

void Engine::BeginRun(bool may_lack_processes) {
  Model& model = state_->model;
  model.first_attempt_of_run = model.attempts.size();
  model.may_lack_processes = may_lack_processes;
  model.interruption.reset();
  model.by_host_and_pid.clear();
  model.aliases.clear();
  model.live_processes = 0;
  model.now = state_->checked_at = state_->swept_at = 0;
  state_->readers.clear();
  state_->forgotten.clear();
  state_->forgotten_in_order.clear();
  state_->concluded = false;
}

void Engine::NoteLoss(uint64_t process_id) {
  const auto reader = state_->readers.find(process_id);
  if (reader != state_->readers.end()) reader->second.NoteLoss();
}

void Engine::NoteDamage() {
  for (Attempt& attempt : state_->model.AttemptsOfRun()) attempt.may_lack_processes = true;
}

Model& Engine::model_for_facts() { return state_->model; }

void Engine::Observe(CallObserver* observer) { state_->model.observer = observer; }

const Model& Engine::model() const { return state_->model; }

uint32_t Engine::ranks() const {
  size_t most = 0;
  for (const Attempt& attempt : state_->model.attempts) {
    most = std::max(most, attempt.joined_ranks.size());
  }
  return most;
}

Micros Engine::report_interval() const { return ReportInterval(state_->model.live_processes); }

bool Engine::AwaitsRecords() const {
  const Model& model = state_->model;
  if (model.live_processes > 0) return true;
  if (model.attempts.empty() || model.attempts.back().groups.empty()) return false;
  const Group& first = model.attempts.back().groups.front();
  return first.announced < first.members.size();
}

Micros Engine::LongestPause() const {
  const Model& model = state_->model;
  const auto is_catching_up = [](const Attempt& attempt) {
    return !attempt.frozen && attempt.routine.phase == JobRoutine::Phase::kCatchingUp;
  };
  if (!state_->concluded && std::ranges::any_of(model.attempts, is_catching_up)) return 0;
  if (state_->concluded || model.now > state_->news_at + thresholds::kLongestTimer) return kSecond;
  // A healthy job's next records come sooner, which saves a check in between.
  const bool has_trouble = std::ranges::any_of(model.attempts, [](const Attempt& attempt) {
    const auto has_diverged = [](const Channel* channel) {
      return channel->divergence.has_value();
    };
    return !attempt.frozen &&
           (!attempt.gone.empty() || std::ranges::any_of(attempt.notable, has_diverged));
  });
  return (has_trouble ? 40 : 130) * kMillisecond;
}

std::vector<Finding> Engine::Findings(Redactor& redactor) const {
  return state_->findings.Findings(redactor);
}

std::vector<Slowdown> Engine::Slowdowns(Redactor& redactor) const {
  std::vector<Slowdown> slowdowns;
  for (const Attempt& attempt : state_->model.attempts) {
    for (const SlowdownDiagnosis& diagnosis : FindSlowdowns(attempt))
      slowdowns.push_back(Word(diagnosis, attempt, redactor));
  }
  std::ranges::stable_sort(slowdowns, std::greater{}, &Slowdown::lost);
  return slowdowns;
}

Report Engine::MakeReport() const {
  const Model& model = state_->model;
  Redactor plain;
  Report report{.ranks = ranks(),
                .collectives = model.calls,
                .processes = static_cast<uint32_t>(model.processes_seen),
                .findings = Findings(plain),
                .unchecked = UncheckedIn(model),
                .limitations = {model.limitations.begin(), model.limitations.end()}};
  report.slowdowns = Slowdowns(plain);
  report.unseen = WordUnseen(model);
  for (const UnseenCollectives& unseen : report.unseen)
    report.limitations.push_back(unseen.summary + ". " + unseen.advice);
  Ranks missed;
  Ranks with_gaps;
  Ranks heard_late;
  for (const Process& process : model.processes) {
    // One that ended before it could join counts once a finding names it.
    if (process.rank && !process.attempt->retired && !process.joined() && !process.IsLauncher() &&
        !report.findings.empty() &&
        std::ranges::binary_search(report.findings[0].culprits, *process.rank) &&
        !process.attempt->joined_ranks.contains(*process.rank)) {
      missed.push_back(*process.rank);
    }
    if (process.gaps > 0 && process.rank) with_gaps.push_back(*process.rank);
    if (state_->expects_resends && process.missed_start && process.rank)
      heard_late.push_back(*process.rank);
  }
  if (!heard_late.empty()) {
    report.limitations.push_back(
        fmt::format("this collector did not check the calls that {} made before it heard from them",
                    NameRanks(Sorted(std::move(heard_late)))));
  }
  report.ranks += Sorted(std::move(missed)).size();
  if (!with_gaps.empty()) {
    report.limitations.push_back(
        fmt::format("some records of {} were lost; the calls in them were not checked",
                    NameRanks(Sorted(std::move(with_gaps)))));
  }
  if (MayHaveSplitJob(model)) {
    report.limitations.emplace_back(
        "processes that name one port on different hosts were checked as separate jobs; if they "
        "are one job, give them the same LOCKSTEP_JOB");
  }
  if (model.over_budget > 0) {
    report.limitations.push_back(fmt::format(
        "some groups were not checked, since all together may have {} members", Model::kBudget));
  }
  for (const UncheckedCalls& unchecked : report.unchecked) {
    if (unchecked.reason != Word(Unchecked::kLost, 0).reason) {
      report.limitations.push_back(fmt::format("{} went unchecked, because {}",
                                               Count(unchecked.calls, "call"), unchecked.because));
    }
  }
  if (state_->malformed_batches > 0) {
    report.limitations.push_back(Count(state_->malformed_batches, "malformed message") +
                                 " refused");
  }
  report.verdict = VerdictOf(report);
  return report;
}

std::vector<uint64_t> Engine::LiveProcesses() const {
  std::vector<uint64_t> ids;
  for (const Process& process : state_->model.processes) {
    if (!process.end) ids.push_back(process.id);
  }
  return ids;
}

std::vector<uint64_t> Engine::LiveCulprits(const Finding& finding) const {
  std::vector<uint64_t> ids;
  for (const Process& process : state_->model.processes) {
    if (!process.end && process.rank && process.attempt->serial == finding.attempt_serial &&
        std::ranges::binary_search(finding.culprits, *process.rank)) {
      ids.push_back(process.id);
    }
  }
  return ids;
}

std::vector<uint64_t> Engine::ProcessesOf(uint32_t attempt_serial) const {
  std::vector<uint64_t> ids;
  const std::vector<Process*>& members = state_->model.attempts[attempt_serial].processes;
  std::set<uint64_t> launchers;
  for (const Process* process : members) {
    const Process* parent = process->parent;
    if (parent != nullptr && parent->attempt == nullptr && parent->IsLauncher() &&
        launchers.insert(parent->id).second)
      ids.push_back(parent->id);
  }
  for (const Process* process : members) ids.push_back(process->id);
  return ids;
}

}  // namespace lockstep
