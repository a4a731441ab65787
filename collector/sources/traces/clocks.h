#pragma once

#include <map>
#include <vector>

#include "collector/model/units.h"
#include "collector/sources/traces/stream.h"

namespace lockstep {

// How far the clock of each sender's host is ahead, where that is clear and more than a moment. A
// group forms for all of its members at once, which ties their hosts' clocks to that of its first
// member. The streams are left unread.
std::map<const TraceStream*, Micros> MeasureClockLeads(const std::vector<TraceStream*>& senders);

}  // namespace lockstep
