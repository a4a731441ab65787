#pragma once

#include <string>

#include "viewer/console/screen/rank_map.h"

// The pages behind the first screen. Each is as long as it needs to be, and is scrolled.
namespace lockstep::console {

Lines DrawFindingDetail(const wire::FindingDetail& detail, int width);
Lines DrawRankDetail(const wire::RankDetail& detail, int width);
Lines DrawStackTree(const wire::StackTree& tree, int width);
Lines DrawHelp(const wire::Answer& answer, int width);
// All that matters, as plain text for a pipe.
std::string Snapshot(const wire::Answer& answer, const std::string& source);

}  // namespace lockstep::console
