// Begins and ends the deferring of repeated steps for all of a job's streams: see model/routine.h.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "collector/sources/records/stream_reader.h"

namespace lockstep {

using StreamReaders = std::unordered_map<uint64_t, StreamReader>;  // By process id.

void TryDeferring(Attempt& attempt, StreamReaders& readers, Micros now);

// A part at a time, so that a finding need not wait for ranks that have nothing to do with it.
void CatchUpOnDeferred(Attempt& attempt, StreamReaders& readers, Micros now, bool is_last);

}  // namespace lockstep
