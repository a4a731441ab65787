#pragma once

#include <map>
#include <set>

#include "collector/sources/dumps/dump.h"

namespace lockstep::snapshots {

// PyTorch stops following its GPU's calls as soon as it begins to destroy their groups, so those
// that finished later still read as pending. For the ranks that are `destroying`, this marks as
// finished each call that no member has anything unfinished ahead of.
void AddLateCompletions(const std::map<Rank, dumps::Dump*>& dumps, const std::set<Rank>& destroying,
                        const dumps::Catalogue& catalogue);

}  // namespace lockstep::snapshots
