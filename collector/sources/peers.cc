#include "collector/sources/peers.h"

#include <utility>

namespace lockstep {

Peers::Peer& Peers::HeardFrom(uint64_t process, const Listener::Message& message) {
  Peer& peer = peers_[process];
  if (peer.route != message.peer) {
    peer = {message.peer, message.upload.relayed(), message.upload.wants_abort(),
            peer.report_interval};
  }
  return peer;
}

const Peers::Peer* Peers::Find(uint64_t process) const {
  const auto found = peers_.find(process);
  return found == peers_.end() ? nullptr : &found->second;
}

std::vector<uint64_t> Peers::ProcessesBehind(const std::string& route) const {
  std::vector<uint64_t> processes;
  for (const auto& [process, peer] : peers_) {
    if (peer.route == route) processes.push_back(process);
  }
  return processes;
}

pb::Download* Peers::Queue(uint64_t process, pb::Command command) {
  const Peer* peer = Find(process);
  if (peer == nullptr) return nullptr;
  command.set_process_id(process);
  pb::Download& download = queued_[peer->route];
  *download.add_commands() = std::move(command);
  return &download;
}

void Peers::Flush(Listener& listener) {
  for (const auto& [route, download] : std::exchange(queued_, {})) listener.Send(route, download);
}

}  // namespace lockstep
