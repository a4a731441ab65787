#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "proto/listener.h"

namespace lockstep {

// A collector's address, with the port or the end of the path that its guard has.
std::string GuardAddress(const std::string& collector, const std::string& suffix);

// The referee of groups that span nodes. It starts when a node first asks the collector for it, and
// has its own thread and port, so that no call waits for the engine.
class GuardService {
 public:
  void CollectorListensOn(const Endpoint& endpoint);
  // A node gets no answer if it cannot be served, and says so itself.
  void Answer(const Listener::Message& request, Listener& collector);

 private:
  std::optional<Endpoint> endpoint_;
  std::string suffix_;
  std::unique_ptr<Listener> listener_;
  std::jthread thread_;
};

}  // namespace lockstep
