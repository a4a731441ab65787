#include "collector/sources/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <queue>

#include "collector/engine.h"
#include "collector/phrases.h"
#include "collector/sources/dumps/import.h"
#include "proto/format.h"
#include "proto/trace_reader.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// As often as a live collector checks.
constexpr Micros kCheckInterval = 25 * kMillisecond;
constexpr size_t kMaxDamagedFilesNamed = 5;

// The files of one writer, read as one.
class Stream {
 public:
  void Add(TraceReader reader) {
    // Of two copies of a part, the longer was taken later.
    const auto [entry, added] = parts_.try_emplace(reader.header().part, reader);
    if (!added && fs::file_size(reader.path()) > fs::file_size(entry->second.path())) {
      entry->second = std::move(reader);
    }
  }

  bool Advance(std::vector<std::string>& damage) {
    for (; !parts_.empty(); parts_.erase(parts_.begin())) {
      TraceReader& reader = parts_.begin()->second;
      if (reader.Next(block)) return true;
      if (reader.skipped_bytes() > 0) {
        damage.push_back(fmt::format("{} of {} are damaged or cut off",
                                     Count(reader.skipped_bytes(), "byte"),
                                     reader.path().string()));
      }
    }
    return false;
  }

  pb::Block block;

 private:
  std::map<uint64_t, TraceReader> parts_;
};

std::vector<fs::path> ListFiles(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::exists(path)) {
      throw InputError(path.string() +
                       " does not exist; give the folder that `lockstep run` named "
                       "when it started, or the one in LOCKSTEP_TRACE_DIR");
    }
    if (fs::is_regular_file(path)) files.push_back(path);
    if (!fs::is_directory(path)) continue;
    for (const auto& entry :
         fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

class Replayer {
 public:
  Replayer(const Settings& overrides, Engine& engine) : overrides_(overrides), engine_(engine) {}

  // Senders' files follow the collectors', to add only what those never received.
  Report Run(const std::vector<fs::path>& paths) {
    std::map<uint64_t, Stream> collectors;
    std::map<uint64_t, Stream> senders;
    std::vector<fs::path> others;
    for (const fs::path& file : ListFiles(paths)) {
      if (std::optional<TraceReader> reader = TraceReader::Open(file)) {
        const FileHeader header = reader->header();
        (header.origin == TraceOrigin::kCollector ? collectors : senders)[header.writer].Add(
            std::move(*reader));
      } else {
        others.push_back(file);
      }
    }
    if (collectors.empty() && senders.empty()) {
      if (std::optional<Report> report = ImportDumps(others, engine_)) return *report;
      throw InputError(fmt::format(
          "no lockstep trace in {}{}; record one with `lockstep run --trace-dir DIR -- COMMAND`, "
          "then give DIR",
          paths.front().string(), paths.size() > 1 ? " or the other paths" : ""));
    }
    Merge(collectors, 0);
    Merge(senders, kCheckInterval);
    engine_.Conclude();

    Report report = engine_.MakeReport();
    if (damage_.size() > kMaxDamagedFilesNamed) {
      const size_t more = damage_.size() - kMaxDamagedFilesNamed;
      damage_.resize(kMaxDamagedFilesNamed);
      damage_.push_back(fmt::format("{} damaged or cut off", Count(more, "more file")));
    }
    report.limitations.insert(report.limitations.end(), damage_.begin(), damage_.end());
    return report;
  }

 private:
  // Hosts' clocks only pace the reading, so that no rank's calls pile up. No check compares them.
  void Merge(std::map<uint64_t, Stream>& streams, Micros check_interval) {
    using Head = std::pair<uint64_t, uint64_t>;  // Time and writer.
    std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
    for (auto& [writer, stream] : streams) {
      if (stream.Advance(damage_)) heads.emplace(stream.block.time_us(), writer);
    }
    for (uint64_t checked_at = 0; !heads.empty();) {
      const auto [time_us, writer] = heads.top();
      heads.pop();
      Stream& stream = streams.at(writer);
      Apply(stream.block);
      if (stream.Advance(damage_)) heads.emplace(stream.block.time_us(), writer);
      const uint64_t next_us = heads.empty() ? UINT64_MAX : heads.top().first;
      if (check_interval == 0 || next_us - checked_at >= static_cast<uint64_t>(check_interval)) {
        engine_.Check();
        checked_at = next_us;
      }
    }
  }

  void Apply(const pb::Block& block) {
    constexpr uint64_t kLatestTime = uint64_t{1} << 60;
    engine_.SetTime(static_cast<Micros>(std::min(block.time_us(), kLatestTime)));
    if (block.has_settings()) {
      Settings settings = overrides_;
      if (settings.stall_after == 0) {
        settings.stall_after =
            static_cast<Micros>(std::min(block.settings().stall_after_ms() * 1000, kLatestTime));
      }
      const auto& ignored = block.settings().ignored_sites();
      settings.ignored_sites.insert(settings.ignored_sites.end(), ignored.begin(), ignored.end());
      engine_.Configure(std::move(settings));
    }
    for (const std::string& batch : block.batches()) engine_.Ingest(batch);
    if (block.interrupted_by() != 0) engine_.Interrupt(block.interrupted_by());
    if (block.aborted()) engine_.Freeze();
  }

  const Settings& overrides_;
  Engine& engine_;
  std::vector<std::string> damage_;
};

}  // namespace

Replayed Replay(const std::vector<fs::path>& paths, const Settings& overrides,
                CallObserver* observer) {
  auto engine = std::make_unique<Engine>(overrides);
  engine->Observe(observer);
  Report report = Replayer(overrides, *engine).Run(paths);
  engine->Observe(nullptr);
  return {std::move(engine), std::move(report)};
}

}  // namespace lockstep
