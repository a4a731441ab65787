#include "collector/sources/replay.h"

#include <fmt/core.h>

#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/import.h"
#include "collector/sources/snapshots/import.h"
#include "collector/sources/traces/inventory.h"
#include "collector/sources/traces/omissions.h"
#include "collector/sources/traces/player.h"
#include "collector/sources/traces/runs.h"
#include "proto/format.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string SayWhyNothingWasRead(const std::vector<fs::path>& paths, const Inventory& inventory) {
  if (!inventory.archives.empty()) {
    return inventory.archives.front().string() +
           " is an archive or a compressed file; unpack it, then give the folder";
  }
  const std::string nothing = fmt::format("no lockstep trace in {}{}", paths.front().string(),
                                          paths.size() > 1 ? " or the other paths" : "");
  if (!inventory.unreadable.empty()) return nothing + ", but " + inventory.unreadable.front();
  return nothing + "; record one with `lockstep run --trace-dir DIR -- COMMAND`, then give DIR";
}

Report Read(const std::vector<fs::path>& paths, const Settings& overrides, Engine& engine) {
  Inventory inventory = TakeInventory(paths);
  if (inventory.streams.empty()) {
    if (std::optional<Report> report = ImportSnapshots(inventory.others, engine)) return *report;
    if (std::optional<Report> report = ImportDumps(inventory.others, engine)) return *report;
    throw InputError(SayWhyNothingWasRead(paths, inventory));
  }
  const std::vector<TraceRun> runs = SortIntoRuns(inventory.streams);
  uint64_t bytes = 0;
  for (const TraceStream& stream : inventory.streams) bytes += stream.bytes();
  Progress progress("reading the trace", bytes);
  for (const TraceRun& run : runs) RunPlayer(run, overrides, engine, progress).Play();
  Report report = engine.MakeReport();
  TellOmissions(inventory, engine.model(), report);
  return report;
}

}  // namespace

Replayed Replay(const std::vector<fs::path>& paths, const Settings& overrides,
                CallObserver* observer) {
  auto engine = std::make_unique<Engine>(overrides);
  engine->Observe(observer);
  Report report = Read(paths, overrides, *engine);
  engine->Observe(nullptr);
  return {std::move(engine), std::move(report)};
}

}  // namespace lockstep
