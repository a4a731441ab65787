#include "viewer/reports/analysis.h"

#include "collector/sources/replay.h"

namespace lockstep {
namespace {

// Numbers hosts and jobs as their calls come, so that they get the same numbers in every format.
struct StandInNumbering : CallObserver {
  explicit StandInNumbering(Redactor& redactor) : redactor(redactor) {}
  void OnEnter(const Sequence& sequence, uint64_t, const EnteredCall&) override {
    redactor.Host(sequence.member->process->host);
    redactor.Job(sequence.member->process->attempt->job);
  }
  void OnFinish(const Process&, uint64_t, Micros) override {}

  Redactor& redactor;
};

void Redact(CallFacts& facts, const Redactor& redactor) {
  if (!redactor.enabled()) return;
  redactor.Apply(facts.code);
  for (CodeLine& caller : facts.callers) redactor.Apply(caller);
  facts.labels.clear();
  facts.key.clear();
}

void Redact(Analysis& analysis, const std::vector<std::filesystem::path>& paths,
            Redactor& redactor) {
  const Model& model = analysis.engine->model();
  for (const Process& process : model.processes) redactor.Host(process.host);
  for (const Attempt& attempt : model.attempts) redactor.Job(attempt.job);
  analysis.report.findings = analysis.engine->Findings(redactor);
  analysis.report.slowdowns = analysis.engine->Slowdowns(redactor);
  for (std::string& remark : analysis.report.limitations) remark = redactor.Remark(remark, paths);
  for (Overview::GroupUse& group : analysis.overview.groups)
    group.job = group.job_label = redactor.Job(group.job);
  analysis.overview.scheduled_job.clear();
  for (Overview::SiteUse& site : analysis.overview.sites) redactor.Apply(site.code);
  for (Overview::Latecomer& late : analysis.overview.waited_for) {
    late.job = late.job_label = redactor.Job(late.job);
    late.host = redactor.Host(late.host);
  }
}

struct Observers : CallObserver {
  void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) override {
    for (CallObserver* observer : all) observer->OnEnter(sequence, position, entered);
  }
  void OnFinish(const Process& process, uint64_t call_id, Micros time_us) override {
    for (CallObserver* observer : all) observer->OnFinish(process, call_id, time_us);
  }

  std::vector<CallObserver*> all;
};

}  // namespace

Analysis ReadTraces(const std::vector<std::filesystem::path>& paths, const Settings& settings,
                    Redactor& redactor, const CallStream::Sink& each_call) {
  TrafficCounter traffic;
  CallStream calls(each_call, [&](CallFacts& facts) { Redact(facts, redactor); });
  StandInNumbering numbering(redactor);
  Observers observers;
  observers.all.push_back(&traffic);
  if (redactor.enabled()) observers.all.push_back(&numbering);
  if (each_call) observers.all.push_back(&calls);

  Replayed replayed = Replay(paths, settings, &observers);
  const Model& model = replayed.engine->model();
  if (each_call) calls.Conclude(model);
  Analysis analysis{std::move(replayed.engine), std::move(replayed.report),
                    traffic.Conclude(model)};
  if (redactor.enabled()) Redact(analysis, paths, redactor);
  return analysis;
}

}  // namespace lockstep
