#include "viewer/reports/analysis.h"

#include "collector/sources/replay.h"

namespace lockstep {
namespace {

struct Observers : CallObserver {
  void OnEnter(const Track& track, uint64_t position, const EnteredCall& entered) override {
    for (CallObserver* observer : all) observer->OnEnter(track, position, entered);
  }
  void OnFinish(const Process& process, uint64_t sequence, Micros time_us) override {
    for (CallObserver* observer : all) observer->OnFinish(process, sequence, time_us);
  }

  std::vector<CallObserver*> all;
};

}  // namespace

Analysis ReadTraces(const std::vector<std::filesystem::path>& paths, const Settings& settings,
                    Redactor& redactor, const CallStream::Sink& each_call) {
  TrafficCounter traffic;
  CallStream calls(each_call, [&](CallFacts& facts) { redactor.Apply(facts); });
  Observers observers;
  observers.all.push_back(&traffic);
  if (redactor.enabled()) observers.all.push_back(&redactor);
  if (each_call) observers.all.push_back(&calls);

  Replayed replayed = Replay(paths, settings, &observers);
  const Model& model = replayed.engine->model();
  if (each_call) calls.Conclude(model);
  Analysis analysis{std::move(replayed.engine), std::move(replayed.report),
                    traffic.Conclude(model)};
  redactor.Apply(analysis.report, model, paths);
  redactor.Apply(analysis.overview);
  return analysis;
}

}  // namespace lockstep
