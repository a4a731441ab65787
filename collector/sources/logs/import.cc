#include "collector/sources/logs/import.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "collector/sources/common/progress.h"
#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/log_facts.h"
#include "collector/sources/logs/text.h"
#include "collector/wording/phrases.h"
#include "collector/wording/redactor.h"
#include "proto/format.h"

namespace lockstep::logs {
namespace {

constexpr size_t kSniffedBytes = 4096;
constexpr size_t kMaxRemarks = 8;

// A file that was truncated while it was written to has a run of zeros, and is text all the same.
bool IsText(std::string_view head) {
  const auto is_binary = [](char byte) { return byte > 0 && byte < '\a'; };
  size_t runs_of_zeros = 0;
  for (size_t at = 0; (at = head.find('\0', at)) != head.npos;
       at = head.find_first_not_of('\0', at))
    ++runs_of_zeros;
  return !head.starts_with('\x80') && runs_of_zeros <= 2 &&
         std::ranges::count_if(head, is_binary) <= 8;
}

// Programs and reports quote the lines of logs: lockstep's own, a page, a notebook or other JSON.
bool IsDocument(const std::string& name, std::string_view head) {
  const auto is_named = [&](std::string_view ending) { return name.ends_with(ending); };
  if (head.starts_with("{\n") || head.starts_with("{\r\n")) return !Has(head, "\"nccl_version\"");
  return head.starts_with("<!") || head.starts_with("lockstep: error: ") ||
         head.starts_with("lockstep: warning: ") ||
         head.starts_with("lockstep: note: the job was") ||
         std::ranges::any_of(std::array{".py", ".cc", ".cpp", ".h", ".ipynb"}, is_named);
}

std::string NameOf(const Job& job) {
  const Run& run = *job.runs.front();
  return run.first_line > 1 ? fmt::format("{}:{}", run.file, run.first_line) : run.file;
}

std::string SayUnused(std::string_view file, std::string_view because) {
  return fmt::format(
      "{} tells of a failure, but was not used, since {}; to analyse it, give only it", file,
      because);
}

// An equal rank with an equal pid shows that it is the same run.
const Attempt* SameRunIn(const Model& model, const Attempt& logged) {
  for (const Process& process : model.processes) {
    const Process* told = process.rank ? logged.ProcessOf(*process.rank) : nullptr;
    if (told != nullptr && told->pid != 0 && told->pid == process.pid && process.attempt != nullptr)
      return process.attempt;
  }
  return nullptr;
}

// A host that dies takes its senders with it, and a host's files may not have been copied.
bool SaysMoreThanRecords(const Finding& told, const Attempt& traced, const Report& report) {
  const auto names_cause = [&](const Finding& finding) {
    return finding.severity == Severity::kError &&
           (!finding.culprits.empty() || told.culprits.empty());
  };
  const bool has_every_end =
      traced.UnrecordedRanks().empty() && std::ranges::all_of(traced.processes, &Process::IsGone);
  return !traced.has_snapshots && !has_every_end &&
         std::ranges::none_of(report.findings, names_cause);
}

}  // namespace

void Importer::AddFile(ByteStream& stream, const std::string& name, bool is_member) {
  const std::string_view head = stream.Peek(kSniffedBytes);
  if (is_member && head.starts_with("LOCKSTEP"))
    throw InputError("holds lockstep's own traces; unpack it, then give the folder");
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    return remarks_.push_back(name + " is in UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
  }
  if ((is_member && other_ && other_(name, stream)) || !IsText(stream.Peek(kSniffedBytes)) ||
      IsDocument(name, stream.Peek(kSniffedBytes))) {
    return;
  }
  LogFile file = ReadLog(stream, name, communicators_);
  if (file.runs_dropped > 0) {
    remarks_.push_back(fmt::format("{} holds {} runs, of which the last {} were read", name,
                                   file.runs.size() + file.runs_dropped, file.runs.size()));
  }
  if (!file.runs.empty()) files_.push_back(std::move(file));
}

void Importer::Add(const std::string& name, ByteStream& stream) {
  Unpacker unpacker;
  unpacker.each_file = std::bind_front(&Importer::AddFile, this);
  try {
    unpacker.Unpack(stream, name);
    if (unpacker.is_cut_off) remarks_.push_back(name + " is cut off or damaged; copy it again");
  } catch (const InputError& error) {
    remarks_.push_back(fmt::format("{} {}", name, error.what()));
  }
}

void Importer::Add(const std::filesystem::path& path) {
  const bool is_stdin = path == "-";
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      is_stdin ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status {};
  const int error = file == nullptr || fstat(fileno(file.get()), &status) != 0 ? errno : 0;
  const std::string name = is_stdin ? "stdin" : Kept(path.string());
  if (error != 0)
    return remarks_.push_back(fmt::format("{} cannot be read: {}", name, std::strerror(error)));
  Progress progress("reading a log", std::max<uint64_t>(status.st_size, 1));
  ByteStream stream([&](char* buffer, size_t size) {
    const size_t read = std::fread(buffer, 1, size, file.get());
    if (std::ferror(file.get()) != 0)
      throw InputError(fmt::format("cannot be read: {}", std::strerror(errno)));
    if (status.st_size > 0) progress.Advance(read);
    return read;
  });
  Add(name, stream);
}

Report Importer::Analyse(Engine& engine) const {
  size_t left_out = 0;
  const std::vector<Job> jobs = SortIntoJobs(files_, left_out);
  std::vector<std::string> said = remarks_;
  if (said.size() > kMaxRemarks) {
    said.resize(kMaxRemarks);
    said.push_back(
        fmt::format("and {} like these", Count(remarks_.size() - kMaxRemarks, "more file")));
  }
  engine.BeginRun(true);
  std::set<std::string> names;
  for (const Job& job : jobs) {
    std::string name = NameOf(job);
    if (!names.insert(name).second)
      name += fmt::format(" ({})", names.size() + (&job - jobs.data()));
    for (const std::string& limitation :
         StateJob(job, Census(job), name, engine.model_for_facts())) {
      if (std::ranges::count(said, limitation) == 0) said.push_back(limitation);
    }
  }
  engine.Conclude();
  if (jobs.size() > 1)
    said.push_back(fmt::format("the logs hold {} runs, each checked by itself", jobs.size()));
  if (left_out > 0) said.push_back(Count(left_out, "more run") + " went unread; give fewer logs");
  Report report = engine.MakeReport();
  report.limitations.insert(report.limitations.begin(), said.begin(), said.end());
  report.why_unknown =
      "The logs tell of no failure and list no call. A hang prints nothing until its timeout, "
      "which "
      "is 10 or 30 minutes. If the job still hangs, run `lockstep attach` on its host.";
  return report;
}

std::vector<std::string> Importer::Corroborate(Engine& engine) const {
  Model& model = engine.model_for_facts();
  size_t left_out = 0;
  std::vector<std::string> said;
  for (const Job& job : SortIntoJobs(files_, left_out)) {
    if (!job.HasTrouble()) continue;
    const Census census(job);
    if (model.attempts.size() == 1 && !model.attempts.front().processes.empty() &&
        IsOfSnapshots(job, census, model.attempts.front())) {
      StateBesideSnapshots(census, model.attempts.front(), model);
      return {};
    }
    if (said.empty())
      said.push_back(SayUnused(job.runs.front()->file, "it is not known to be of the dumps' run"));
  }
  return said;
}

void Importer::Supplement(Engine& engine, Report& report) const {
  if (empty()) return;
  Engine alone;
  const Report own = Analyse(alone);
  if (own.verdict != Verdict::kFault) return;
  const Finding& told = own.findings.front();
  const Attempt* traced = SameRunIn(engine.model(), alone.model().attempts[told.attempt_serial]);
  if (traced != nullptr && SaysMoreThanRecords(told, *traced, report)) {
    report.limitations.push_back(
        "the traces do not show how every rank ended, so the job's log was checked as well");
    size_t left_out = 0;
    const std::vector<Job> jobs = SortIntoJobs(files_, left_out);
    const Job& job = jobs.at(told.attempt_serial);
    engine.Observe(nullptr);  // Its calls have been counted.
    engine.BeginRun(true);
    StateJob(job, Census(job), NameOf(job), engine.model_for_facts());
    engine.Conclude();
    Redactor plain;
    report.findings = engine.Findings(plain);
    report.verdict = Verdict::kFault;
  } else if (traced != nullptr && report.verdict == Verdict::kFault) {
    report.findings.front().log_lines = told.log_lines;
  } else if (!told.log_lines.empty()) {
    report.limitations.push_back(
        SayUnused(told.log_lines.front().file, "lockstep's own records say more"));
  }
}

}  // namespace lockstep::logs
