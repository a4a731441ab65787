#include "collector/sources/replay.h"

#include <fmt/core.h>

#include <set>

#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/import.h"
#include "collector/sources/logs/import.h"
#include "collector/sources/snapshots/import.h"
#include "collector/sources/traces/inventory.h"
#include "collector/sources/traces/omissions.h"
#include "collector/sources/traces/player.h"
#include "collector/sources/traces/runs.h"
#include "proto/format.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Beside records, a text file this large is more likely a data set than a log that is worth waiting
// for.
constexpr uint64_t kMaxStrayLogBytes = uint64_t{128} << 20;

std::string SayWhyNothingWasRead(const std::vector<fs::path>& paths, const Inventory& inventory,
                                 const logs::Importer& logs) {
  if (!logs.remarks().empty()) return logs.remarks().front();
  if (!inventory.archives.empty()) {
    return inventory.archives.front().string() +
           " is an archive or a compressed file in which no log was found; unpack it, then give "
           "the folder";
  }
  const std::string nothing = fmt::format("no lockstep trace in {}{}", paths.front().string(),
                                          paths.size() > 1 ? " or the other paths" : "");
  if (!inventory.unreadable.empty()) return nothing + ", but " + inventory.unreadable.front();
  return nothing +
         "; record one with `lockstep run --trace-dir DIR -- COMMAND`, then give DIR. There is no "
         "dump either, and no log with a line from PyTorch, NCCL or a launcher";
}

void ReadLogs(const std::vector<fs::path>& paths, const Inventory& inventory, bool beside_records,
              logs::Importer& logs) {
  const std::set<fs::path> given(paths.begin(), paths.end());
  const std::set<fs::path> dumps(inventory.dumps.begin(), inventory.dumps.end());
  const std::set<fs::path> archives(inventory.archives.begin(), inventory.archives.end());
  for (const fs::path& file : inventory.others) {
    std::error_code unknown;
    const bool is_stray =
        beside_records && !given.contains(file) && fs::file_size(file, unknown) > kMaxStrayLogBytes;
    const bool is_told_unread = !inventory.streams.empty() && archives.contains(file);
    if (!is_stray && !is_told_unread && !dumps.contains(file)) logs.Add(file);
  }
  for (const fs::path& pipe : inventory.pipes) logs.Add(pipe);
}

void AddLogs(const std::vector<fs::path>& paths, const Inventory& inventory, Engine& engine,
             Report& report) {
  logs::Importer logs;
  ReadLogs(paths, inventory, true, logs);
  logs.Supplement(engine, report);
}

// Whether the member of an archive was a dump.
bool TakeDump(const std::string& name, logs::ByteStream& stream, dumps::Importer& dumps) {
  if (!dumps::LooksLikeDump(stream.Peek(dumps::kHeadBytes))) return false;
  size_t size = dumps::kHeadBytes;
  while (size <= dumps::kMaxFileBytes && stream.Peek(size).size() == size) size *= 2;
  if (size > dumps::kMaxFileBytes) {
    dumps.Refuse(name, "is too large to be read from an archive; unpack it");
  } else {
    dumps.Add(name, stream.Peek(size));
  }
  return true;
}

Report ReadDumpsAndLogs(const std::vector<fs::path>& paths, const Inventory& inventory,
                        Engine& engine) {
  dumps::Importer dumps;
  ReadDumps(inventory.others, dumps);
  const bool has_loose_dumps = !dumps.empty();
  logs::Importer logs([&](const std::string& name, logs::ByteStream& stream) {
    return !has_loose_dumps && TakeDump(name, stream, dumps);
  });
  ReadLogs(paths, inventory, has_loose_dumps, logs);
  if (dumps.empty() && !logs.empty()) return logs.Analyse(engine);
  if (std::optional<Report> report =
          dumps.Analyse(engine, [&] { return logs.Corroborate(engine); }))
    return *report;
  throw InputError(SayWhyNothingWasRead(paths, inventory, logs));
}

Report Read(const std::vector<fs::path>& paths, const Settings& overrides, Engine& engine) {
  Inventory inventory = TakeInventory(paths);
  if (inventory.streams.empty()) {
    std::optional<Report> report = ImportSnapshots(inventory.others, engine);
    if (!report) return ReadDumpsAndLogs(paths, inventory, engine);
    AddLogs(paths, inventory, engine, *report);
    return *report;
  }
  const std::vector<TraceRun> runs = SortIntoRuns(inventory.streams);
  uint64_t bytes = 0;
  for (const TraceStream& stream : inventory.streams) bytes += stream.bytes();
  Progress progress("reading the trace", bytes);
  for (const TraceRun& run : runs) RunPlayer(run, overrides, engine, progress).Play();
  Report report = engine.MakeReport();
  TellOmissions(inventory, engine.model(), report);
  AddLogs(paths, inventory, engine, report);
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
