#pragma once

#include <optional>
#include <string>

#include "viewer/console/screen/keys.h"
#include "viewer/console/screen/rank_map.h"

namespace lockstep::console {

// Where the answers come from, as the status line says it.
struct Source {
  enum class State { kLive, kTrace, kAway };
  State state = State::kAway;
  std::string text;
};

// The page and the selection of one console: it turns keys into queries, and answers into screens.
class Navigator {
 public:
  // `answer` is the newest at all times.
  explicit Navigator(const wire::Answer& answer) : answer_(answer) {}

  void Press(int key);
  // A wish for stacks is in one query only.
  wire::Query TakeQuery();
  // Exactly `height` lines, none wider than `width`.
  Lines Draw(const Source& source, int width, int height);

 private:
  enum class Page { kOverview, kFinding, kRank, kStacks, kGroups, kJobs, kHelp };

  void Open(Page page);
  void OpenRank(std::optional<uint32_t> rank);
  bool TypeRank(int key);
  void Choose();
  void Move(int key);
  void FollowJob();
  RankMap Map() const;
  Lines DrawPage(const Source& source) const;
  Lines Scroll(const Lines& page);
  Line DrawKeys(const Source& source) const;

  const wire::Answer& answer_;
  Page page_ = Page::kOverview;
  int width_ = 80;
  int body_height_ = 21;
  int scroll_ = 0;

  int finding_index_ = 0;
  uint32_t finding_id_ = 0;       // The one that is open.
  std::optional<uint32_t> rank_;  // Set while the cursor is in the map, or the rank is open.
  int job_index_ = 0;
  std::optional<uint32_t> chosen_job_;
  std::pair<uint64_t, uint32_t> shown_job_;  // With its collector.
  std::string typed_;
  bool wants_stacks_ = false;
};

}  // namespace lockstep::console
