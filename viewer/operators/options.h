#pragma once

namespace lockstep {

struct OperatorOptions {};

}  // namespace lockstep
