#include "collector/sources/dumps/feed.h"

#include <algorithm>
#include <set>

#include "collector/checks/snapshot.h"
#include "collector/model/model.h"
#include "proto/format.h"
#include "proto/stream_encoder.h"

namespace lockstep::dumps {
namespace {

using Numbering = Layout::Numbering;
using State = Entry::State;

// In the stream, 0 is the world and the layout's groups follow.
constexpr uint32_t IdOf(uint32_t group) { return group + 1; }

pb::Process ProcessOf(const DumpFile& file, Micros job_began_us) {
  pb::Process process;
  process.set_host("unknown");
  process.set_started_at_us(file.dump.entries.empty() ? job_began_us : file.dump.first_us);
  return process;
}

bool IsWorld(const Ranks& members, uint32_t world_size) {
  return members.size() == world_size && std::ranges::is_sorted(members);
}

class RankFeed {
 public:
  RankFeed(const Job& job, Rank rank, uint64_t process_id, const Layout& layout,
           const Catalogue& catalogue, Engine& engine)
      : rank_(rank),
        dump_(job.files.at(rank)->dump),
        layout_(layout),
        seats_(layout.seats.at(rank)),
        catalogue_(catalogue),
        engine_(engine),
        encoder_(process_id, ProcessOf(*job.files.at(rank), job.first_us)) {}

  void Introduce(const std::string& job, std::string_view source) {
    pb::Record record;
    pb::Identity& identity = *record.mutable_identity();
    identity.set_rank(rank_);
    identity.set_world_size(layout_.world_size);
    identity.set_source(std::string(source));
    identity.set_job(job);
    encoder_.Add(record);

    pb::Group& world = *record.mutable_group();
    world.set_backend(pb::Group::RENDEZVOUS);
    world.set_rank(rank_);
    world.set_size(layout_.world_size);
    world.set_whole_world(true);
    encoder_.Add(record);

    std::vector<std::optional<uint64_t>> firsts(dump_.groups.size());
    for (const Entry& entry : dump_.entries) {
      if (!firsts[entry.group] && !catalogue_.operations[entry.operation].is_message()) {
        firsts[entry.group] = RecordedPosition(entry);
      }
    }
    for (size_t i = 0; i < seats_.size(); ++i) {
      Announce(seats_[i], i < firsts.size() ? firsts[i] : std::optional(seats_[i].collectives));
    }
    Send(0);
  }

  void Replay() {
    const Micros now_us = dump_.last_us - dump_.first_us;
    std::vector<uint64_t> counted(dump_.groups.size());
    std::map<uint32_t, std::vector<uint64_t>>
        unfinished;  // By thread, since its last finished call.
    bool follows_message = false;
    for (const Entry& entry : dump_.entries) {
      const Operation& operation = catalogue_.operations[entry.operation];
      const bool is_finished = entry.state == State::kFinished;
      // Messages in a row may be one batch, or run on streams of their own.
      const bool is_open_message = operation.is_message() && !is_finished && operation.on_device();
      const bool with_previous = std::exchange(follows_message, is_open_message) && is_open_message;
      const Kind& kind = KindOf(entry, with_previous);
      const uint64_t position = kind.next != nullptr     ? (*kind.next)++
                                : operation.is_message() ? 0
                                : GroupOf(entry).numbering == Numbering::kRecorded
                                    ? RecordedPosition(entry)
                                    : counted[entry.group]++;
      const uint64_t sequence =
          encoder_.Enter(kind.id, position, entry.created_us - dump_.first_us);
      if (is_finished) {
        encoder_.Finish(sequence, std::max(entry.created_us, entry.completed_us) - dump_.first_us);
        if (!unfinished.empty()) unfinished.erase(entry.thread);
      } else if (entry.state == State::kFailed) {
        pb::Record record;
        record.set_time_us(now_us);
        record.mutable_abandon()->set_sequence(sequence);
        encoder_.Add(std::move(record));
      } else if (!operation.on_device()) {
        unfinished[entry.thread].push_back(sequence);
      }
      SendIfFull();
    }
    for (const auto& [thread, sequences] : unfinished) {
      for (const uint64_t sequence : sequences) {
        pb::Record record;
        record.set_time_us(now_us);
        record.mutable_blocked()->set_sequence(sequence);
        record.mutable_blocked()->set_thread(thread);
        encoder_.Add(std::move(record));
        SendIfFull();
      }
    }
    if (dump_.cut_off) {
      pb::Record record;
      record.mutable_gap();
      encoder_.Add(std::move(record));
    }
    Send(now_us);
  }

 private:
  struct Kind {
    StreamEncoder::KindId id = 0;
    uint64_t* next = nullptr;  // Of a message's channel.
  };

  const Layout::Group& GroupOf(const Entry& entry) const {
    return layout_.groups[seats_[entry.group].group];
  }

  uint64_t RecordedPosition(const Entry& entry) const {
    return GroupOf(entry).numbering == Numbering::kRecorded
               ? std::max<int64_t>(entry.collective_seq - 1, 0)
               : 0;
  }

  void Announce(const Layout::Seat& seat, std::optional<uint64_t> first_position) {
    const Layout::Group& group = layout_.groups[seat.group];
    pb::Record record;
    pb::Group& announced = *record.mutable_group();
    announced.set_id(IdOf(seat.group));
    announced.set_key(IdOf(seat.group));
    announced.set_backend(group.on_device ? pb::Group::NCCL : pb::Group::GLOO);
    announced.set_name(group.name);
    announced.set_rank(seat.rank);
    announced.set_size(group.members.size());
    announced.set_whole_world(IsWorld(group.members, layout_.world_size));
    if (!announced.whole_world()) {
      announced.mutable_members()->Add(group.members.begin(), group.members.end());
    }
    announced.set_timeout_ms(group.timeout / kMillisecond);
    encoder_.Add(std::move(record));

    if (group.numbering == Numbering::kUnknown) {
      // A position that goes back is how a stream says that positions cannot be trusted.
      MoveTo(seat, 1);
      MoveTo(seat, 0);
    } else if (first_position.value_or(0) > 0) {
      MoveTo(seat, *first_position);
    }
    SendIfFull();
  }

  void MoveTo(const Layout::Seat& seat, uint64_t position) {
    pb::Record record;
    record.mutable_position()->mutable_channel()->set_group(IdOf(seat.group));
    record.mutable_position()->set_next(position);
    encoder_.Add(std::move(record));
  }

  const Kind& KindOf(const Entry& entry, bool with_previous) {
    const bool is_finished = entry.state == State::kFinished;
    const auto [known, added] =
        kinds_.try_emplace({entry.operation, entry.group, entry.thread, is_finished, with_previous,
                            entry.stands_for_batch});
    Kind& kind = known->second;
    if (!added) return kind;

    const Operation& operation = catalogue_.operations[entry.operation];
    const Layout::Seat& seat = seats_[entry.group];
    pb::CallKind definition = operation.kind;
    definition.set_site(SiteOf(operation.kind.site()));
    definition.set_thread(entry.thread);
    // Streams are not recorded. Unfinished calls are taken to wait in the order of their launch.
    definition.set_stream(operation.on_device() && !is_finished ? 1 : 0);
    definition.set_launched_with_previous(with_previous);
    if (entry.stands_for_batch) definition.clear_count();
    pb::Channel& channel = *definition.mutable_channel();
    channel.set_group(IdOf(seat.group));
    if (const auto key = layout_.PairOf(seat, operation)) {
      const bool sends = operation.role == Operation::Role::kSend;
      const Layout::Pair& pair = layout_.pairs.at(*key);
      channel.set_type(sends ? pb::Channel::SEND : pb::Channel::RECEIVE);
      channel.set_peer(static_cast<int32_t>(*operation.peer));
      kind.next =
          &next_message_.try_emplace({*key, sends}, sends ? pair.first_sent : pair.first_received)
               .first->second;
      // Sizes can be compared only where the pairing is sure. Gloo's goes by unrecorded tags.
      if (!pair.from_start || !operation.on_device()) definition.clear_count();
    } else if (operation.is_message()) {
      channel.set_type(pb::Channel::UNMATCHED);
    }
    kind.id = encoder_.DefineKind(std::move(definition));
    return kind;
  }

  StreamEncoder::SiteId SiteOf(uint32_t site) {
    const auto [known, added] = sites_.try_emplace(site);
    if (added) {
      pb::Stack stack;
      for (const uint32_t frame : catalogue_.sites[site])
        *stack.add_frames() = catalogue_.frames[frame];
      known->second = encoder_.DefineSite(stack);
    }
    return known->second;
  }

  void SendIfFull() {
    if (encoder_.pending_bytes() > kMaxBatchBytes / 4) Send(0);
  }

  void Send(Micros now_us) { engine_.Ingest(encoder_.Take(now_us).bytes); }

  const Rank rank_;
  const Dump& dump_;
  const Layout& layout_;
  const std::vector<Layout::Seat>& seats_;
  const Catalogue& catalogue_;
  Engine& engine_;
  StreamEncoder encoder_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, bool, bool, bool>, Kind> kinds_;
  std::map<uint32_t, StreamEncoder::SiteId> sites_;
  std::map<std::pair<Layout::PairKey, bool>, uint64_t> next_message_;
};

// Nothing but pending calls, from a recorder that asks the device as it lists them. Stacks are left
// out because they need the interpreter lock, which a hung rank may hold.
bool AreAbortDumps(const Job& job) {
  return std::ranges::all_of(job.files, [](const auto& entry) {
    const Dump& dump = entry.second->dump;
    const auto is_exact = [](const LocalGroup& group) { return group.on_device && !group.hooked; };
    return dump.cut_off ||
           (dump.pending_only && !dump.has_frames && std::ranges::all_of(dump.groups, is_exact));
  });
}

}  // namespace

void Feed(const Job& job, const std::string& name, const Layout& layout, const Catalogue& catalogue,
          Engine& engine, Progress& progress) {
  const std::string_view source = AreAbortDumps(job) ? kAbortDumpSource : kDumpSource;
  std::deque<RankFeed> feeds;
  for (const auto& [rank, file] : job.files) {
    const uint64_t process_id = engine.model().processes.size() + 1;
    feeds.emplace_back(job, rank, process_id, layout, catalogue, engine).Introduce(name, source);
  }
  std::set<uint32_t> begun;
  for (const auto& [rank, seats] : layout.seats) {
    feeds.front().Replay();
    feeds.pop_front();
    // A check lets the model forget the positions before a wrapped ring's first call.
    const size_t before = begun.size();
    for (const Layout::Seat& seat : seats) begun.insert(seat.group);
    if (begun.size() > before) engine.Check();
    progress.Advance(1);
  }
}

}  // namespace lockstep::dumps
