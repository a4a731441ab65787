#include "collector/sources/traces/omissions.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

constexpr size_t kMaxSentencesOfAKind = 5;

void AddFirstFew(std::vector<std::string> sentences, std::string_view noun, std::string_view rest,
                 Report& report) {
  if (sentences.size() > kMaxSentencesOfAKind + 1) {
    const size_t more = sentences.size() - kMaxSentencesOfAKind;
    sentences.resize(kMaxSentencesOfAKind);
    sentences.push_back(fmt::format("{} more {} {}", more, noun, rest));
  }
  report.limitations.insert(report.limitations.end(), sentences.begin(), sentences.end());
}

std::string NameFiles(const std::vector<std::filesystem::path>& files) {
  const std::string first = files.front().string();
  return files.size() == 1 ? first : fmt::format("{} and {} more", first, files.size() - 1);
}

void TellOfFiles(const Inventory& inventory, Report& report) {
  std::vector<std::string> damage;
  for (const TraceStream& stream : inventory.streams)
    damage.insert(damage.end(), stream.damage().begin(), stream.damage().end());
  AddFirstFew(std::move(damage), "files", "are damaged or cut off", report);
  AddFirstFew(inventory.unreadable, "files or folders", "could not be read", report);
  if (!inventory.archives.empty()) {
    report.limitations.push_back(
        fmt::format("archives and compressed files were not read ({}); unpack any that hold traces",
                    NameFiles(inventory.archives)));
  }
  if (!inventory.dumps.empty()) {
    report.limitations.push_back(
        fmt::format("Flight Recorder dumps were not used ({}), since lockstep's own traces say "
                    "more; to analyse the dumps, give only them",
                    NameFiles(inventory.dumps)));
  }
}

void TellOfRanks(const Attempt& attempt, const Ranks& unrecorded, const std::string& which,
                 std::vector<std::string>& sentences) {
  Ranks without_start;
  Ranks without_end;
  for (const Process* process : attempt.processes) {
    if (!process->joined() || !process->rank) continue;
    if (process->missed_start) without_start.push_back(*process->rank);
    if (!process->end) without_end.push_back(*process->rank);
  }
  const auto tell = [&](Ranks ranks, std::string_view before, std::string_view after) {
    if (ranks.empty()) return;
    sentences.push_back(
        fmt::format("{} {}{}{}", before, NameRanks(Sorted(std::move(ranks))), which, after));
  };
  tell(unrecorded, "there are no records of",
       ": their files were not copied or cannot be read, or they never started");
  tell(std::move(without_start), "the oldest records of",
       " are gone: dropped to keep the trace within its size, not copied, or damaged");
  tell(std::move(without_end), "no end is recorded for",
       ": the job was still running, or the recording stopped first");
}

}  // namespace

void TellOmissions(const Inventory& inventory, const Model& model, Report& report) {
  TellOfFiles(inventory, report);
  std::vector<std::string> sentences;
  for (const Attempt& attempt : model.attempts) {
    std::string which;
    if (model.attempts.size() > 1) {
      which = fmt::format(" in attempt {}{}{}", attempt.number,
                          attempt.job.empty() ? "" : " of job ", attempt.job);
    }
    const Ranks unrecorded = attempt.UnrecordedRanks();
    TellOfRanks(attempt, unrecorded, which, sentences);
    report.ranks_without_file += unrecorded.size();
  }
  AddFirstFew(std::move(sentences), "notes", "of this kind are left out", report);
}

}  // namespace lockstep
