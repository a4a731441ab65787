#include "viewer/live/station.h"

#include <fmt/core.h>

#include <cstdlib>

#include "proto/format.h"
#include "proto/meeting.h"
#include "viewer/live/say.h"
#include "viewer/reports/text_report.h"

namespace lockstep {

Station::Station(std::string local_address, RunOptions options)
    : local_address_(std::move(local_address)), options_(std::move(options)) {
  if (!options_.collector.empty()) {
    StartRelaying(options_.collector);
  } else if (const std::optional<pb::Meeting> meeting = MeetingOfTasks()) {
    Meet(*meeting);
  } else {
    follows_workers_ = true;
    StartCollecting();
    const char* mpi_ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (mpi_ranks != nullptr && std::atoi(mpi_ranks) > 1) {
      Say("lockstep: mpirun starts one `lockstep run` per rank, and each would see only its own; "
          "start a `lockstep collect` and give them --collector\n");
    }
  }
}

bool Station::Step(int wake_descriptor) {
  const bool is_to_end =
      (session_ ? session_->Step(wake_descriptor) : relay_->Step(wake_descriptor)) &&
      options_.on_fault == OnFault::kAbort;
  if (is_to_end && session_) session_->collector().NoteAbortOfAll();
  const std::optional<pb::Meeting> meeting =
      session_ ? session_->collector().TakeMeeting() : relay_->TakeMeeting();
  if (follows_workers_ && meeting && !is_to_end) Meet(*meeting);
  return is_to_end;
}

void Station::Meet(const pb::Meeting& meeting) {
  if (!met_at_.insert(meeting.address()).second) return;
  if (!meeting.listen().empty()) {
    const Endpoint endpoint = Endpoint::At(meeting.listen(), options_.insecure);
    try {
      if (session_) {
        session_->collector().Listen(endpoint);
      } else {
        // The port comes first, so that a task which loses the race for it has made nothing.
        relay_.reset();
        session_ = std::make_unique<LiveSession>(std::vector{endpoint, Endpoint{local_address_}},
                                                 options_);
      }
      Say(fmt::format("lockstep: collecting for all nodes; to look: lockstep watch {}\n",
                      Printable(meeting.address())));
      return;
    } catch (const AddressTaken&) {
      // By another task of this job on this node, or else the relay will say that it is refused.
    }
  }
  if (session_) {
    Say(fmt::format("lockstep: this node reports to {}, which has the findings and the trace\n",
                    Printable(meeting.address())));
  }
  StartRelaying(meeting.address());
}

void Station::StartCollecting() {
  session_ = std::make_unique<LiveSession>(std::vector{Endpoint{local_address_}}, options_);
}

void Station::StartRelaying(const std::string& address) {
  const Endpoint collector = Endpoint::At(address, options_.insecure);
  session_.reset();
  relay_.reset();
  relay_ = std::make_unique<Relay>(local_address_, collector, options_.on_fault == OnFault::kAbort);
}

void Station::NoteInterruption(uint32_t signal) {
  if (session_) return session_->collector().NoteInterruption(signal);
  relay_->NoteInterruption(signal);
}

bool Station::IsNeeded() const {
  return session_ ? !met_at_.empty() && session_->collector().engine().AwaitsRecords()
                  : relay_->MayYetDeliver();
}

std::optional<Report> Station::Conclude() {
  if (session_) return session_->Conclude();
  relay_->Conclude();
  return std::nullopt;
}

}  // namespace lockstep
