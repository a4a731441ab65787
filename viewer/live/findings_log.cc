#include "viewer/live/findings_log.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <utility>

#include "proto/growing_file.h"
#include "viewer/live/say.h"
#include "viewer/reports/json_report.h"

namespace lockstep {
namespace {

constexpr size_t kMaxUnwrittenFindings = 4096;
constexpr std::chrono::seconds kWaitAtStart{1};
constexpr std::chrono::seconds kWaitAtEnd{2};
constexpr Micros kLookForDeletionEvery = 5 * kSecond;
constexpr uint32_t kUnpacedLines = 4;
constexpr uint32_t kMaxDoublings = 12;  // From a second to a little over an hour.

uint32_t HighestIdIn(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return 0;
  uint32_t highest = 0;
  std::ifstream lines(path);
  // Quotes within strings are escaped, and a finding has no other field of this name before it.
  constexpr std::string_view kField = R"("id":)";
  for (std::string line; std::getline(lines, line);) {
    const size_t field = line.find(kField);
    if (field == line.npos) continue;
    uint32_t id = 0;
    std::from_chars(line.data() + field + kField.size(), line.data() + line.size(), id);
    highest = std::max(highest, id);
  }
  return highest;
}

}  // namespace

// Used on the queue's thread alone.
class FindingsLog::File {
 public:
  File(const std::filesystem::path& folder, std::string address, uint64_t max_bytes)
      : folder_(folder), address_(std::move(address)), max_bytes_(max_bytes) {}

  // It is kept open, which tells a console that the folder is live.
  void EnsureOpen() {
    if (file_ && !file_->IsDeleted()) return;
    file_.reset();
    std::filesystem::create_directories(folder_);
    if (!std::exchange(has_read_ids_, true))
      earlier_ids = std::max(HighestIdIn(path()), HighestIdIn(old_path()));
    GrowingFile log(path(), 0);
    GrowingFile(folder_ / "address", O_TRUNC).Append(address_ + "\n");
    file_.emplace(std::move(log));
  }

  void Append(Finding finding) {
    EnsureOpen();
    if (file_->Size() >= max_bytes_) {
      std::filesystem::rename(path(), old_path());
      file_.reset();
      EnsureOpen();
    }
    finding.id += earlier_ids;
    file_->Append(JsonLine(finding));
  }

  std::atomic<uint32_t> earlier_ids = 0;

 private:
  std::filesystem::path path() const { return folder_ / "findings.jsonl"; }
  std::filesystem::path old_path() const { return folder_ / "findings.old.jsonl"; }

  const std::filesystem::path folder_;
  const std::string address_;
  const uint64_t max_bytes_;
  std::optional<GrowingFile> file_;
  bool has_read_ids_ = false;
};

FindingsLog::FindingsLog(const std::filesystem::path& folder, const std::string& address,
                         uint64_t max_bytes)
    : file_(std::make_shared<File>(folder, address, max_bytes)), queue_(kMaxUnwrittenFindings) {
  queue_.Add(1, [file = file_] { file->EnsureOpen(); });
  queue_.Flush(kWaitAtStart);
}

std::shared_ptr<const std::atomic<uint32_t>> FindingsLog::earlier_ids() const {
  return {file_, &file_->earlier_ids};
}

void FindingsLog::Update(const std::vector<Finding>& changes, Micros now) {
  for (const Finding& finding : changes) {
    const Pace& pace = paces_[finding.id];
    held_back_.erase(finding.id);
    if (finding.severity == Severity::kError || finding.severity != pace.severity ||
        finding.withdrawn || now >= pace.next_line_at) {
      Write(finding, now);
    } else {
      held_back_.emplace(finding.id, finding);
    }
  }
  std::erase_if(held_back_, [&](const auto& entry) {
    const bool is_due = now >= paces_[entry.first].next_line_at;
    if (is_due) Write(entry.second, now);
    return is_due;
  });
  if (now - looked_at_ < kLookForDeletionEvery) return;
  looked_at_ = now;
  if (queue_.Trouble().empty()) queue_.Add(1, [file = file_] { file->EnsureOpen(); });
}

void FindingsLog::Write(const Finding& finding, Micros now) {
  Pace& pace = paces_[finding.id];
  pace.severity = finding.severity;
  if (++pace.lines >= kUnpacedLines)
    pace.next_line_at = now + (kSecond << std::min(pace.lines - kUnpacedLines, kMaxDoublings));
  if (finding.withdrawn) paces_.erase(finding.id);
  has_findings_ = true;
  if (!queue_.HasRoomFor(1)) return ComplainOfLoss();
  queue_.Add(1, [file = file_, finding] { file->Append(finding); });
}

void FindingsLog::OnConclusion(const Report& /*report*/) {
  for (const auto& [id, finding] : std::exchange(held_back_, {})) Write(finding, 0);
  if (has_findings_ && !queue_.Flush(kWaitAtEnd)) ComplainOfLoss();
}

void FindingsLog::ComplainOfLoss() {
  if (std::exchange(has_complained_, true)) return;
  const std::string trouble = queue_.Trouble();
  SayLine("findings.jsonl is incomplete: " + (trouble.empty() ? "the disk is too slow" : trouble));
}

}  // namespace lockstep
