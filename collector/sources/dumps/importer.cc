#include "collector/sources/dumps/importer.h"

#include <fmt/format.h>
#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <set>

#include "collector/sources/dumps/rank_facts.h"
#include "collector/wording/phrases.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

constexpr size_t kMaxRemarks = 8;

bool IsPickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

bool BeginsLikeDump(std::string_view bytes) {
  const auto skip = [&](std::string_view letters) {
    bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of(letters)));
  };
  if (IsPickle(bytes)) return true;
  skip("\xef\xbb\xbf[ \t\r\n");
  return bytes.starts_with('{');
}

bool HasKeysOfDump(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  const auto has = [&](std::string_view key) {
    return head.find(IsPickle(head) ? std::string(key) : fmt::format("\"{}\"", key)) != head.npos;
  };
  return has("pg_config") || has("pg_status") || has("collective_seq_id") ||
         (has("record_id") && has("pg_id")) || has("dump_error");
}

void Shorten(std::vector<std::string>& remarks, std::string_view noun) {
  if (remarks.size() <= kMaxRemarks) return;
  const size_t more = remarks.size() - kMaxRemarks;
  remarks.resize(kMaxRemarks);
  remarks.push_back(fmt::format("and {} like these", Count(more, noun)));
}

// A job goes by its folder, where that is text.
std::string NameJob(const Job& job, std::set<std::string>& taken) {
  std::string folder = job.folder.empty() ? "." : job.folder.string();
  if (!google::protobuf::internal::IsStructurallyValidUTF8(folder)) folder = "dumps";
  if (taken.contains(folder)) folder += fmt::format(" ({})", taken.size() + 1);
  return *taken.insert(folder).first;
}

// What the dumps of a job cannot show.
std::vector<std::string> LimitationsOf(const Job& job, const Layout& layout,
                                       const Catalogue& catalogue) {
  Ranks missing;
  Ranks cut_off;
  bool has_frames = false;
  bool has_calls = false;
  bool has_unnamed_groups = false;
  const Operation* unknown_call = nullptr;
  for (Rank rank = 0; rank < layout.world_size; ++rank) {
    const auto file = job.files.find(rank);
    if (file == job.files.end()) {
      missing.push_back(rank);
      continue;
    }
    const Dump& dump = file->second->dump;
    if (dump.cut_off) cut_off.push_back(rank);
    has_frames |= dump.has_frames;
    has_calls |= !dump.entries.empty();
    has_unnamed_groups |= std::ranges::count(dump.groups, "", &LocalGroup::name) > 0;
    for (const Entry& entry : dump.entries) {
      const Operation& operation = catalogue.operations[entry.operation];
      if (operation.is_unknown() && unknown_call == nullptr) unknown_call = &operation;
    }
  }
  std::vector<std::string> said;
  if (!missing.empty()) {
    said.push_back(fmt::format("there is no dump of {}", NameRanks(missing)));
  }
  if (!cut_off.empty()) {
    said.push_back(fmt::format("the {} of {} cut off before the newest calls; copy {} again",
                               Agree(cut_off, "dump", "dumps"),
                               NameRanks(cut_off) + std::string(Agree(cut_off, " is", " are")),
                               Agree(cut_off, "it", "them")));
  }
  if (!has_calls) {
    said.emplace_back(
        "the dumps list no call: none was pending, or TORCH_FR_BUFFER_SIZE was 0, or "
        "they are of another backend's recorder");
  } else if (!has_frames) {
    said.emplace_back(
        "the dumps hold no stacks, so no line can be named; PyTorch's pickles hold "
        "them unless asked not to");
  }
  if (unknown_call != nullptr) {
    said.push_back(
        fmt::format("calls of a kind that lockstep does not know, such as '{}', were not compared",
                    unknown_call->spec.shown_as));
  }
  if (has_unnamed_groups) {
    said.emplace_back(
        "this old format does not name groups, so only the default group was checked");
  }
  const auto unknown =
      std::ranges::count(layout.groups, Layout::Numbering::kUnknown, &Layout::Group::numbering);
  if (unknown > 0) {
    said.push_back(fmt::format(
        "the collectives of {} were not compared: members number them differently, and the first "
        "ones are no longer listed",
        Count(unknown, "group")));
  }
  return said;
}

}  // namespace

bool LooksLikeDump(std::string_view head) { return BeginsLikeDump(head) && HasKeysOfDump(head); }

Importer::Reading Importer::Read(const std::filesystem::path& path, std::string_view bytes,
                                 Document& document) {
  if (bytes.empty()) return PassedOver{path, "is empty"};
  if (!HasKeysOfDump(bytes)) return PassedOver{path, "is no dump, as a pickle or as JSON in UTF-8"};
  if (!BeginsLikeDump(bytes)) {
    return PassedOver{path, "has other text before its dump; give the file as PyTorch wrote it",
                      true};
  }
  try {
    (IsPickle(bytes) ? ParsePickle : ParseJson)(bytes, document);
    std::optional<Dump> dump = ReadDump(document, catalogue_);
    if (!dump && document.cut_off)
      return Refused{path, "is cut off before its first call; copy it again"};
    if (!dump) return PassedOver{path, "is no dump: it has neither 'entries' nor 'pg_config'"};
    if (dump->error) return Refused{path, "holds no dump, only the error: " + *dump->error};
    Tidy(*dump, catalogue_);
    return DumpFile{path, ParseFileName(path), std::hash<std::string_view>{}(bytes),
                    std::move(*dump)};
  } catch (const InputError& error) {
    return Refused{path, error.what()};
  }
}

void Importer::Add(Reading reading) {
  if (auto* file = std::get_if<DumpFile>(&reading)) {
    files_.push_back(std::move(*file));
  } else if (const auto* refused = std::get_if<Refused>(&reading)) {
    Refuse(refused->path, refused->fault);
  } else {
    passed_over_.push_back(std::get<PassedOver>(std::move(reading)));
  }
}

void Importer::Refuse(const std::filesystem::path& path, std::string_view fault) {
  remarks_.push_back(fmt::format("{} {}", path.string(), fault));
}

void Importer::RemarkOnPassedOver() {
  std::set<std::pair<std::filesystem::path, std::string>> series;
  for (const DumpFile& file : files_) series.emplace(file.name.folder, file.name.series);
  for (const auto& [path, fault, resembles_dump] : passed_over_) {
    const FileName name = ParseFileName(path);
    if (files_.empty() ? resembles_dump : name.rank && series.contains({name.folder, name.series}))
      Refuse(path, fault);
  }
}

std::optional<Report> Importer::Analyse(
    Engine& engine, const std::function<std::vector<std::string>()>& add_facts) {
  RemarkOnPassedOver();
  if (files_.empty() && remarks_.empty()) return std::nullopt;
  const std::vector<Job> jobs = SortIntoJobs(files_, catalogue_, remarks_);
  Shorten(remarks_, "more file");
  if (jobs.empty())
    throw InputError(fmt::format("no dump can be used: {}", fmt::join(remarks_, ". ")));

  engine.BeginRun(true);
  engine.SetTime(jobs.front().last_us);
  std::set<std::string> names;
  std::vector<std::string> limitations;
  uint32_t ranks_without_file = 0;
  {
    Progress progress("checking dumps", files_.size());
    for (const Job& job : jobs) {
      const Layout layout(job, catalogue_);
      const std::string name = NameJob(job, names);
      StateFacts(job, name, layout, catalogue_, engine.model_for_facts(), progress);
      ranks_without_file += layout.world_size - job.files.size();
      if (jobs.size() > 1) {
        Ranks ranks;
        for (const auto& [rank, file] : job.files) ranks.push_back(rank);
        limitations.push_back(fmt::format(
            "{} is one of {} runs, each checked by itself: {}, from {}{}", name, jobs.size(),
            NameRanks(ranks), job.files.begin()->second->path.filename().string(),
            ranks.size() > 1 ? " on" : ""));
      }
      for (const std::string& text : LimitationsOf(job, layout, catalogue_)) {
        limitations.push_back(jobs.size() > 1 ? fmt::format("in {}, {}", name, text) : text);
      }
    }
    if (add_facts) std::ranges::move(add_facts(), std::back_inserter(limitations));
    engine.Conclude();
  }
  Shorten(limitations, "more note");

  Report report = engine.MakeReport();
  report.ranks_without_file = ranks_without_file;
  for (Finding& finding : report.findings) {
    if (jobs.size() > 1)
      finding.details.push_back(fmt::format("This is from the dumps in {}.", finding.job));
  }
  report.limitations.insert(report.limitations.begin(), limitations.begin(), limitations.end());
  report.limitations.insert(report.limitations.begin(), remarks_.begin(), remarks_.end());
  return report;
}

}  // namespace lockstep::dumps
