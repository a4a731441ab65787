#pragma once

#include <optional>

#include "viewer/console/screen/rank_map.h"

// The first screen, and the pieces that other pages share with it.
namespace lockstep::console {

// The verdict, the job and its size.
Line DrawHeader(const wire::Answer& answer, int width);
// The summary, and who and where, on as many lines as they take.
Lines DrawFinding(const wire::Finding& finding, const Line& margin, int width);
Lines DrawUnreachable(const wire::JobView& job, int width);
Lines DrawGroups(const wire::JobView& job, int count, int width);
Lines DrawLaggards(const wire::JobView& job, int count, int width);
// A heading, then a line for each of Overview.jobs.
Lines DrawJobs(const wire::Answer& answer, int width);

class Overview {
 public:
  Overview(const wire::Answer& answer, int selected_finding, int width, int height);

  const RankMap& map() const { return *map_; }
  Lines Draw(std::optional<uint32_t> selected_rank) const;

 private:
  const wire::JobView& job_;
  const int width_;
  const int height_;
  Lines top_;
  std::optional<RankMap> map_;
};

}  // namespace lockstep::console
