#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/engine/engine.h"
#include "collector/sources/logs/reader.h"

namespace lockstep::logs {

// Takes files of any kind, and analyses the job logs among them.
class Importer {
 public:
  // Gets each file of an archive first, and returns whether it took it.
  using OtherSink = std::function<bool(const std::string& name, ByteStream&)>;

  explicit Importer(OtherSink other = {}) : other_(std::move(other)) {}

  // "-" is the standard input.
  void Add(const std::filesystem::path& path);
  void Add(const std::string& name, ByteStream& stream);

  bool empty() const { return files_.empty(); }
  // A sentence for each file that could not be read, or not to its end.
  const std::vector<std::string>& remarks() const { return remarks_; }

  // For logs that are all there is. Concludes the engine.
  Report Analyse(Engine& engine) const;
  // Adds what the logs know of the hang that the engine's only attempt has snapshots of. Returns
  // the sentences for the report.
  std::vector<std::string> Corroborate(Engine& engine) const;
  // For a report from traces, which say more as far as they go. It cites their job's lines, or adds
  // the log's finding where they stop short of the failure.
  void Supplement(Engine& engine, Report& report) const;

 private:
  void AddFile(ByteStream& stream, const std::string& name, bool is_member);

  OtherSink other_;
  std::deque<LogFile> files_;
  std::vector<std::string> remarks_;
  size_t communicators_ = 0;
};

}  // namespace lockstep::logs
