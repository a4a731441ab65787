#include "collector/sources/peers.h"

#include <utility>

namespace lockstep {

Peers::Peer& Peers::HeardFrom(uint64_t process, const Listener::Message& message, Micros now) {
  Peer& peer = peers_[process];
  peer.heard_at = now;
  if (peer.route != message.peer) {
    peer.route = message.peer;
    peer.relayed = message.upload.relayed();
    peer.wants_abort = message.upload.wants_abort();
    peer.resend_asked_at = 0;
    // What was asked over an earlier connection may have been lost with it.
    peer.report_interval = 0;
    peer.is_asked_to_fold = false;
  }
  return peer;
}

void Peers::Prune(Micros now) {
  constexpr Micros kMinute = 60 * kSecond;
  // A job's wish to be aborted is looked up in its ranks, which may all have ended.
  constexpr Micros kKeptAfterEnd = 10 * kMinute;
  constexpr Micros kKeptInSilence = 24 * 60 * kMinute;
  if (now - pruned_at_ < kMinute) return;
  pruned_at_ = now;
  std::erase_if(peers_, [now](const auto& entry) {
    const Peer& peer = entry.second;
    return now - peer.heard_at > (peer.has_ended ? kKeptAfterEnd : kKeptInSilence);
  });
}

Peers::Peer* Peers::Find(uint64_t process) {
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
