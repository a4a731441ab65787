// PyTorch's hooks are exported under C++ mangled names. A name covers the parameters' types, so a
// version that changes them bypasses its hook instead of miscalling it.
#pragma once

#include "interpose/runtime/export.h"
#include "interpose/runtime/libraries.h"
#include "interpose/torch/abi.h"

// Exports `symbol`, which returns `body`. There, forward() makes the real call.
#define LOCKSTEP_TORCH_HOOK(...) LOCKSTEP_TORCH_HOOK_COUNTED(__COUNTER__, __VA_ARGS__)
#define LOCKSTEP_TORCH_HOOK_COUNTED(number, ...) LOCKSTEP_TORCH_HOOK_NUMBERED(number, __VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOCKSTEP_TORCH_HOOK_NUMBERED(number, library, symbol, Result, parameters, arguments, body) \
  __attribute__((visibility("default"))) Result Hook##number parameters asm(symbol);               \
  Result Hook##number parameters {                                                                 \
    static constinit Original original(symbol, library);                                           \
    const auto forward = [&] { return original.As<Result parameters>() arguments; };               \
    return body;                                                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
