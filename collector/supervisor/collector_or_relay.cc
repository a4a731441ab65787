#include "collector/supervisor/collector_or_relay.h"

#include <fmt/core.h>

#include <cstdlib>

#include "proto/collector_address.h"
#include "proto/format.h"
#include "proto/guard_messages.h"

namespace lockstep {

CollectorOrRelay::CollectorOrRelay(std::string local_address, RunOptions options,
                                   const Display& display)
    : local_address_(std::move(local_address)), options_(std::move(options)), display_(display) {
  if (options_.guard != Guard::kOff) {
    guard_ = std::make_unique<GuardHub>(guard::SocketBeside(local_address_),
                                        options_.guard == Guard::kStrict);
  }
  if (!options_.collector.empty()) {
    StartRelaying(options_.collector);
  } else if (const std::optional<pb::CollectorAddress> named_collector = CollectorOfTasks()) {
    Join(*named_collector);
  } else {
    follows_workers_ = true;
    StartCollecting();
    const char* mpi_ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (mpi_ranks != nullptr && std::atoi(mpi_ranks) > 1) {
      display_.say(
          "mpirun starts one `lockstep run` per rank, and each would see only its own; "
          "start a `lockstep collect` and give them --collector");
    }
  }
}

bool CollectorOrRelay::Step(int wake_descriptor) {
  const bool is_to_end =
      (session_ ? session_->Step(wake_descriptor) : relay_->Step(wake_descriptor)) &&
      options_.on_fault == OnFault::kAbort;
  if (is_to_end && session_) session_->collector().NoteAbortOfAll();
  const std::optional<pb::CollectorAddress> named_collector =
      session_ ? session_->collector().TakeCollectorAddress() : relay_->TakeCollectorAddress();
  if (follows_workers_ && named_collector && !is_to_end) Join(*named_collector);
  return is_to_end;
}

void CollectorOrRelay::Join(const pb::CollectorAddress& named_collector) {
  if (!joined_.insert(named_collector.address()).second) return;
  if (!named_collector.listen().empty()) {
    const Endpoint endpoint = Endpoint::At(named_collector.listen(), options_.insecure);
    try {
      if (session_) {
        session_->collector().Listen(endpoint);
      } else {
        // The port comes first, so that a task which loses the race for it has made nothing.
        relay_.reset();
        session_ = std::make_unique<LiveSession>(std::vector{endpoint, Endpoint{local_address_}},
                                                 options_, display_);
      }
      display_.say(fmt::format("collecting for all nodes; to watch the job, run: lockstep watch {}",
                               named_collector.address()));
      if (guard_) guard_->UseCollector({named_collector.address(), endpoint.key});
      return;
    } catch (const AddressTaken&) {
      // By another task of this job on this node, or else the relay will say that it is refused.
    }
  }
  if (session_) {
    display_.say(fmt::format("this node reports to {}, which has the findings and the trace",
                             named_collector.address()));
  }
  StartRelaying(named_collector.address());
}

void CollectorOrRelay::StartCollecting() {
  session_ =
      std::make_unique<LiveSession>(std::vector{Endpoint{local_address_}}, options_, display_);
}

void CollectorOrRelay::StartRelaying(const std::string& address) {
  const Endpoint collector = Endpoint::At(address, options_.insecure);
  if (guard_) guard_->UseCollector(collector);
  session_.reset();
  relay_.reset();
  relay_ = std::make_unique<Relay>(local_address_, collector, options_.on_fault == OnFault::kAbort,
                                   display_.say);
}

void CollectorOrRelay::NoteInterruption(uint32_t signal) {
  if (session_) return session_->collector().NoteInterruption(signal);
  relay_->NoteInterruption(signal);
}

bool CollectorOrRelay::IsNeeded() const {
  return session_ ? !joined_.empty() && session_->collector().engine().AwaitsRecords()
                  : relay_->MayYetDeliver();
}

std::optional<Report> CollectorOrRelay::Conclude() {
  if (session_) return session_->Conclude();
  relay_->Conclude();
  return std::nullopt;
}

}  // namespace lockstep
