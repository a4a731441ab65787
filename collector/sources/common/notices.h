#pragma once

#include "collector/engine/engine.h"
#include "proto/lockstep.pb.h"

namespace lockstep {

// Tells the engine of a block's signals and aborts, live and in a replay alike.
inline void ApplyNotices(const pb::Block& block, Engine& engine) {
  if (block.is_behind()) engine.NoteBacklog();
  if (block.interrupted_by() != 0) engine.Interrupt(block.interrupted_by());
  for (const pb::Block::Interruption& interruption : block.interruptions()) {
    for (const uint64_t process : interruption.processes())
      engine.InterruptJobOf(process, interruption.signal());
  }
  for (const uint64_t process : block.aborted_attempts()) engine.FreezeJobOf(process);
  if (block.aborted()) engine.Freeze();
}

}  // namespace lockstep
