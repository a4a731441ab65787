#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "collector/sources/dumps/importer.h"
#include "proto/format.h"

namespace lockstep::testing {

// Imports the parts of `input` between separators as the dumps of a job's ranks. `start` becomes
// the first byte of each, so that a fuzzer stays with its own format.
inline void ImportAsDumps(std::string_view input, char start) {
  constexpr std::string_view kSeparator = "\n--\n";
  constexpr int kMaxFiles = 6;
  dumps::Importer importer;
  for (int rank = 0; rank < kMaxFiles && !input.empty(); ++rank) {
    const size_t end = std::min(input.size(), input.find(kSeparator));
    std::string bytes(input.substr(0, end));
    if (!bytes.empty()) bytes.front() = start;
    importer.Add("rank_" + std::to_string(rank), bytes);
    input.remove_prefix(std::min(input.size(), end + kSeparator.size()));
  }
  try {
    Engine engine;
    const std::optional<Report> report = importer.Analyse(engine);
    if (!report) return;
    // Whatever the import accepts, it must put into records that the engine accepts.
    for (const std::string& limitation : report->limitations) {
      if (!limitation.starts_with("rank_") && limitation.ends_with(" refused")) std::abort();
    }
  } catch (const InputError&) {
  }
}

}  // namespace lockstep::testing
