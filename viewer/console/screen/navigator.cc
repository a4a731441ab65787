#include "viewer/console/screen/navigator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "collector/wording/phrases.h"
#include "viewer/console/screen/overview.h"
#include "viewer/console/screen/pages.h"

namespace lockstep::console {
namespace {

constexpr size_t kLongestRank = 7;
constexpr int kFar = 1 << 20;
constexpr int kSourceLines = 3;

int RowsMovedBy(int key, int page) {
  switch (key) {
    case kUp:
      return -1;
    case kDown:
      return 1;
    case kPageUp:
      return -page;
    case kPageDown:
    case ' ':
      return page;
    case kHome:
      return -kFar;
    case kEnd:
      return kFar;
    default:
      return 0;
  }
}

int Within(int index, int count) { return std::max(0, std::min(index, count - 1)); }

Line Legend(std::initializer_list<std::pair<const char*, const char*>> keys) {
  Line line;
  for (const auto& [key, meaning] : keys) {
    if (*meaning != '\0') line.Add(key, Style::kStrong).Add(fmt::format(" {}  ", meaning));
  }
  return line;
}

Lines Missing(const Source& source, int width) {
  if (source.state != Source::State::kAway) return {Line("Asking the collector.", Style::kFaint)};
  return Line(
             "The collector is not answering, and had not sent this page. If it has ended, open "
             "its trace folder.")
      .Wrap(width);
}

}  // namespace

RankMap Navigator::Map() const {
  return Overview(answer_, finding_index_, width_, body_height_).map();
}

void Navigator::Open(Page page) {
  page_ = page;
  scroll_ = 0;
}

void Navigator::OpenRank(std::optional<uint32_t> rank) {
  if (!rank) return;
  rank_ = rank;
  Open(Page::kRank);
}

bool Navigator::TypeRank(int key) {
  if (key >= '0' && key <= '9') {
    if (typed_.size() < kLongestRank) typed_ += static_cast<char>(key);
    return true;
  }
  if (typed_.empty()) return false;
  if (key == kBackspace) {
    typed_.pop_back();
    return true;
  }
  const auto rank = static_cast<uint32_t>(std::stoul(std::exchange(typed_, "")));
  if (key == kEnter || key == 's') OpenRank(rank);
  return key == kEnter || key == kEscape;
}

void Navigator::Choose() {
  if (page_ == Page::kJobs && job_index_ < answer_.overview().jobs_size()) {
    chosen_job_ = answer_.overview().jobs(job_index_).id();
    Open(Page::kOverview);
  } else if (page_ != Page::kOverview) {
    return;
  } else if (!rank_ && finding_index_ < answer_.findings().findings_size()) {
    finding_id_ = answer_.findings().findings(finding_index_).id();
    Open(Page::kFinding);
  } else {
    OpenRank(rank_ ? rank_ : Map().Worst());
  }
}

void Navigator::Move(int key) {
  const bool in_map = page_ == Page::kOverview && rank_;
  const int rows = RowsMovedBy(key, in_map ? body_height_ / 4 : body_height_ - 2);
  const int across = key == kLeft ? -1 : key == kRight ? 1 : 0;
  if (across != 0 && (page_ == Page::kOverview || page_ == Page::kRank)) {
    rank_ = rank_ ? Map().Across(*rank_, across) : Map().Worst();
  } else if (rows == 0) {
    return;
  } else if (in_map) {
    rank_ = Map().Down(*rank_, rows);
  } else if (page_ == Page::kOverview) {
    if (answer_.findings().findings().empty()) rank_ = Map().Worst();
    finding_index_ = Within(finding_index_ + rows, answer_.findings().findings_size());
  } else if (page_ == Page::kJobs) {
    job_index_ = Within(job_index_ + rows, answer_.overview().jobs_size());
  } else {
    scroll_ = std::clamp(scroll_ + rows, 0, kFar);
  }
}

void Navigator::Press(int key) {
  if (!answer_.has_job() || TypeRank(key)) return;
  switch (key) {
    case kEscape:
    case kBackspace:
      if (page_ == Page::kOverview) rank_.reset();
      return Open(Page::kOverview);
    case kTab:
      if (page_ == Page::kOverview) rank_ = rank_ ? std::nullopt : Map().Worst();
      return;
    case kEnter:
      return Choose();
    case 'n':
      rank_ = rank_ ? Map().NextOdd(*rank_).value_or(*rank_) : Map().Worst();
      return Open(page_ == Page::kRank ? page_ : Page::kOverview);
    case 's':
      if (page_ != Page::kStacks) OpenRank(rank_ ? rank_ : Map().Worst());
      wants_stacks_ = true;
      return;
    case 't':
      wants_stacks_ = true;
      return Open(Page::kStacks);
    case 'g':
      return Open(Page::kGroups);
    case 'j':
      return Open(Page::kJobs);
    case 'a':
      if (page_ == Page::kJobs) chosen_job_.reset();
      return Open(page_ == Page::kJobs ? Page::kOverview : page_);
    case '?':
    case 'h':
      return Open(Page::kHelp);
    default:
      return Move(key);
  }
}

wire::Query Navigator::TakeQuery() {
  FollowJob();
  wire::Query query;
  query.set_collector(answer_.collector());
  if (answer_.has_job()) query.set_job(chosen_job_.value_or(answer_.job().job().id()));
  query.set_stays(chosen_job_ || page_ != Page::kOverview);
  if (page_ == Page::kFinding) query.set_finding(finding_id_);
  if (page_ == Page::kRank && rank_) query.set_rank(*rank_);
  query.set_stack_tree(page_ == Page::kStacks);
  query.set_sample_stacks(std::exchange(wants_stacks_, false) &&
                          (query.has_rank() || query.stack_tree()));
  return query;
}

// A selection means nothing in another job. A trace goes on where its collector left off.
void Navigator::FollowJob() {
  const auto [collector, job] =
      std::exchange(shown_job_, {answer_.collector(), answer_.job().job().id()});
  const bool is_other_collector = answer_.collector() != collector && answer_.collector() != 0;
  if (is_other_collector) chosen_job_.reset();
  if (is_other_collector || job != shown_job_.second) {
    finding_index_ = 0;
    rank_.reset();
    Open(Page::kOverview);
  }
  finding_index_ = Within(finding_index_, answer_.findings().findings_size());
  job_index_ = Within(job_index_, answer_.overview().jobs_size());
}

Lines Navigator::DrawPage(const Source& source) const {
  if (!answer_.has_job()) {
    Lines lines{Line(), Line(answer_.has_overview() ? "No rank has reported." : "")};
    for (const std::string& limitation : answer_.overview().limitations())
      Append(lines, Line(limitation).Wrap(width_));
    return lines;
  }
  switch (page_) {
    case Page::kOverview:
      return Overview(answer_, finding_index_, width_, body_height_).Draw(rank_);
    case Page::kFinding:
      if (std::ranges::count(answer_.findings().findings(), finding_id_, &wire::Finding::id) == 0)
        return {Line("Later records have withdrawn this finding.")};
      for (const wire::FindingDetail& detail : answer_.finding_details()) {
        if (detail.finding().id() == finding_id_) return DrawFindingDetail(detail, width_);
      }
      return Missing(source, width_);
    case Page::kRank:
      return answer_.has_rank() && answer_.rank().rank() == rank_
                 ? DrawRankDetail(answer_.rank(), width_)
                 : Missing(source, width_);
    case Page::kStacks:
      return answer_.has_stack_tree() ? DrawStackTree(answer_.stack_tree(), width_)
                                      : Missing(source, width_);
    case Page::kGroups: {
      Lines lines = DrawLaggards(answer_.job(), body_height_ / 3, width_);
      if (!lines.empty()) lines.emplace_back();
      Append(lines, DrawGroups(answer_.job(), kFar, width_));
      return lines;
    }
    case Page::kJobs: {
      Lines lines = DrawJobs(answer_, width_ - 2);
      for (int i = 0; i < std::ssize(lines); ++i)
        lines[i] = Line(i == job_index_ + 1 ? "> " : "  ", Style::kStrong).Add(lines[i]);
      return lines;
    }
    case Page::kHelp:
      return DrawHelp(answer_, width_);
  }
  return {};
}

Lines Navigator::Scroll(const Lines& page) {
  const int length = static_cast<int>(page.size());
  if (length <= body_height_ || page_ == Page::kOverview || body_height_ < 2) return page;
  const int room = body_height_ - 1;
  scroll_ = std::clamp(page_ == Page::kJobs ? job_index_ + 2 - room : scroll_, 0, length - room);
  Lines lines(page.begin() + scroll_, page.begin() + scroll_ + room);
  lines.emplace_back(fmt::format("-- lines {}-{} of {}; Up and Down scroll --", scroll_ + 1,
                                 scroll_ + room, length),
                     Style::kFaint);
  return lines;
}

Line Navigator::DrawKeys(const Source& source) const {
  if (!typed_.empty()) {
    return Line("Rank " + typed_ + "_  ", Style::kStrong)
        .Add(Legend({{"Enter", "open"}, {"Esc", "cancel"}}));
  }
  if (!answer_.has_job()) return Legend({{"q", "quit"}});
  const bool is_live = source.state == Source::State::kLive;
  const char* sample = is_live ? "stack now" : "";
  const int jobs = answer_.overview().jobs_size();
  const std::string jobs_label = jobs > 1 ? fmt::format("{} jobs", jobs) : "";
  Line line;
  if (page_ == Page::kOverview && rank_) {
    line = Legend({{"Enter", fmt::format("rank {}", NumberOf(*rank_)).c_str()},
                   {"s", sample},
                   {"n", "next odd"},
                   {"Tab", "findings"}});
  } else if (page_ == Page::kOverview) {
    line = Legend({{"Enter", "open"},
                   {"Tab", "map"},
                   {"s", is_live ? "stack" : ""},
                   {"t", "tree"},
                   {"g", "groups"},
                   {"j", jobs_label.c_str()}});
  } else if (page_ == Page::kRank) {
    line = Legend({{"Esc", "back"}, {"s", sample}, {"Left Right", "rank"}, {"n", "next odd"}});
  } else if (page_ == Page::kJobs) {
    line = Legend({{"Esc", "back"}, {"Enter", "stay on it"}, {"a", "follow the most urgent"}});
  } else {
    line = Legend(
        {{"Esc", "back"}, {"s", page_ == Page::kStacks && is_live ? "sample again" : sample}});
  }
  return line.Add(Legend({{"?", "help"}})).Add("q", Style::kStrong).Add(" quit");
}

Lines Navigator::Draw(const Source& source, int width, int height) {
  FollowJob();
  width_ = std::max(width, 1);
  const Style style = source.state == Source::State::kAway ? Style::kWarning : Style::kFaint;
  Lines lines{DrawHeader(answer_, width_)};
  Append(lines, FirstOf(Line(source.text, style).Wrap(width_), kSourceLines, width_));
  body_height_ = std::max(height - static_cast<int>(lines.size()) - 1, 1);
  Append(lines, Scroll(DrawPage(source)));
  lines.resize(std::max(height - 1, 0));
  lines.push_back(DrawKeys(source));
  for (Line& line : lines) line.Clip(width_);
  return lines;
}

}  // namespace lockstep::console
