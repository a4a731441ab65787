#pragma once

#include <memory>
#include <string>
#include <thread>

#include "proto/key.h"

namespace lockstep {

// What a node's ranks connect to under --guard. It has a thread of its own, so that no call waits
// for the collector. If it fails, the ranks see their connections close, and go on.
class GuardHub {
 public:
  // Throws std::system_error if it cannot listen.
  GuardHub(const std::string& socket_path, bool strict);
  GuardHub(const GuardHub&) = delete;
  ~GuardHub();

  // For groups that span nodes.
  void UseCollector(const Endpoint& collector);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
  std::jthread thread_;
};

}  // namespace lockstep
