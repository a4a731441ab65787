// Decides which member of which group a process is, and what the job calls it.
#pragma once

#include "collector/facts/roster.h"

namespace lockstep {

// Null if the member cannot exist, or another process has announced it.
Member* AddMember(Model& model, Process& process, GroupAnnouncement announcement);

}  // namespace lockstep
