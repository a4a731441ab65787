// The numbers that stand for streams in the record. The collector takes equal ones for one stream.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "interpose/runtime/session.h"

namespace lockstep {

uint32_t StreamNumber(Session& session, CUstream stream, int device);

// The stream is being destroyed. A later one with its handle gets a new number.
void ForgetStreamNumber(Session& session, CUstream stream);

}  // namespace lockstep
