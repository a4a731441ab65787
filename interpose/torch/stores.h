// PyTorch's groups meet in a store, under a chain of prefixes. That chain is their identity.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpose/runtime/session.h"

namespace lockstep {

struct StorePath {
  uint64_t key = 0;
  bool rooted = false;                // It starts at a store that the shim saw made.
  std::vector<std::string> prefixes;  // From that store on.
  std::string host;                   // Of the TCP store that it starts at.
  const void* vtable = nullptr;       // Tells it from another kind of store at the same address.
};

StorePath FindStore(Session& session, const void* store);

}  // namespace lockstep
