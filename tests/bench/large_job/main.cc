// Stands in for the senders and relays of a very large job, over real sockets.
//   large_job ADDRESS RANKS
// Each line of its input plants a fault, and is answered with the Unix time at which that happens:
// slow, silent, and then one of skip, cycle or die. It ends with its input.
#include <poll.h>
#include <sys/resource.h>

#include <chrono>
#include <deque>
#include <iomanip>
#include <iostream>
#include <thread>
#include <unordered_map>

#include "collector/model/model.h"
#include "proto/uplink.h"
#include "tests/bench/large_job/stamping.h"

namespace lockstep::large_job {
namespace {

using Clock = std::chrono::system_clock;

constexpr uint32_t kMostConnections = 1024;
constexpr uint64_t kTurnUs = 100'000;
constexpr uint64_t kSlowSteps = 10;

// Hosts whose ranks all do what one rank does. A rank with a fault is a cohort of its own.
struct Cohort {
  Rank model;
  std::optional<Stamp> stamp;  // In a poll in which it reports.
};

struct Sender {
  Cohort* cohort = nullptr;
  uint32_t connection = 0;
  uint64_t next_number = 0;
};

// As a relay's, but for several hosts.
struct Connection {
  Connection(zmq::context_t& context, const Endpoint& endpoint) : uplink(context, endpoint) {
    while (uplink.state() != Uplink::State::kConnected) std::this_thread::yield();
    // It fills up sooner than a relay's, and is not to be given up for that.
    uplink.socket().disconnect(endpoint.address);
    uplink.socket().set(zmq::sockopt::tcp_maxrt, 0);
    uplink.socket().connect(endpoint.address);
    while (uplink.connections() < 2) std::this_thread::yield();
  }

  // What a collector that is there does not take is kept, as in its senders' logs.
  void Flush() {
    if (uplink.state() != Uplink::State::kConnected) unsent.clear();
    while (!unsent.empty() && uplink.socket().send(unsent.front(), zmq::send_flags::dontwait))
      unsent.pop_front();
  }

  Uplink uplink;
  std::deque<zmq::message_t> unsent;
};

class Job {
 public:
  Job(const std::string& address, uint32_t ranks) : ranks_(ranks), senders_(ranks) {
    const uint64_t pace_us = std::max<uint64_t>(kTurnUs, ReportInterval(ranks));
    std::map<std::tuple<uint32_t, uint64_t, uint32_t>, Cohort*> cohorts;
    const uint32_t connections = std::min(kMostConnections, ranks / kRanksPerHost);
    std::multimap<uint64_t, uint32_t> by_turn;
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      const uint32_t host = rank / kRanksPerHost;
      const uint64_t turn_us =
          std::hash<std::string>{}(DescribeProcess(rank).host()) % 64 * kTurnUs % pace_us;
      const bool is_odd = host == kCulprit / kRanksPerHost || rank == kSlowRank;
      Cohort*& cohort = cohorts[{StageOf(rank), turn_us, is_odd ? rank : 0}];
      if (cohort == nullptr)
        cohort = &cohorts_.emplace_back(Cohort{{rank, ranks, pace_us, turn_us, script_}});
      senders_[rank].cohort = cohort;
      rank_of_[ProcessIdOf(rank)] = rank;
      by_turn.emplace(turn_us, rank);
    }
    // Hosts that report together share a connection.
    for (uint32_t index = 0; const auto& [turn_us, rank] : by_turn)
      senders_[rank].connection = index++ / (ranks / connections);
    while (connections_.size() < connections) {
      Connection& connection = connections_.emplace_back(context_, Endpoint::At(address, false));
      signals_.push_back({connection.uplink.socket().get(zmq::sockopt::fd), POLLIN});
    }
  }

  void Run() {
    began_ = Clock::now();
    Say("started", 0);
    for (pollfd input{0, POLLIN, 0};; now_us_ += kPollUs) {
      std::this_thread::sleep_until(began_ + std::chrono::microseconds(now_us_));
      if (std::string fault; poll(&input, 1, 0) > 0) {
        if (!std::getline(std::cin, fault)) return;
        Plant(fault);
      }
      Poll();
    }
  }

 private:
  void Say(const std::string& what, uint64_t time_us) const {
    const std::chrono::duration<double> time =
        began_.time_since_epoch() + std::chrono::microseconds(time_us);
    std::cout << what << " at " << std::fixed << time.count() << std::endl;
  }

  void Plant(const std::string& fault) {
    uint64_t step = 0;
    while (script_.EntryUs(step * kCallsPerStep, 0) <= now_us_) ++step;
    const auto entry_us = [&](uint32_t index) {
      return script_.EntryUs(step * kCallsPerStep + index, 0);
    };
    if (fault == "slow") {
      script_.first_slow_step = step;
      script_.slow_steps = kSlowSteps;
      return Say(fault, entry_us(kFirstKey));
    }
    if (fault == "silent") return Say(fault, script_.silent_from_us = now_us_);
    using enum Script::Ending;
    script_.last_step = step;
    script_.ending = fault == "skip"    ? kSkippedKey
                     : fault == "cycle" ? kCycle
                                        : kStuckRankAndDeadHost;
    if (fault == "die") script_.dead_from_us = entry_us(kFirstKey);
    Say(fault, entry_us(fault == "skip" ? kLastKey : kFirstKey));
  }

  void Poll() {
    for (Cohort& cohort : cohorts_) {
      cohort.stamp.reset();
      if (const auto report = cohort.model.Poll(now_us_))
        cohort.stamp.emplace(*report, cohort.model.rank(), ranks_);
    }
    for (uint32_t host = 0; host < ranks_ / kRanksPerHost; ++host) {
      upload_.Clear();
      for (uint32_t rank = host * kRanksPerHost; rank < (host + 1) * kRanksPerHost; ++rank) {
        Sender& sender = senders_[rank];
        if (sender.cohort->stamp && !IsSilent(rank))
          sender.cohort->stamp->CopyFor(rank, sender.next_number++, *upload_.add_batches());
      }
      if (!upload_.batches().empty()) Send(host);
    }
    // Asking each socket would take two system calls.
    poll(signals_.data(), signals_.size(), 0);
    for (size_t index = 0; index < connections_.size(); ++index) {
      Connection& connection = connections_[index];
      if (signals_[index].revents == 0 && connection.unsent.empty()) continue;
      // Receiving comes last, because sending may take the signal of a message that has come.
      size_t unsent = 0;
      do {
        connection.Flush();
        unsent = connection.unsent.size();
        while (const std::optional<pb::Download> download = connection.uplink.Receive()) {
          for (const pb::Command& command : download->commands()) Obey(command);
        }
      } while (connection.unsent.size() > unsent);
    }
  }

  bool IsSilent(uint32_t rank) const {
    return (rank == kSilentRank && now_us_ >= script_.silent_from_us) ||
           (rank / kRanksPerHost == kDeadHost && now_us_ >= script_.dead_from_us);
  }

  void Send(uint32_t host) {
    Connection& connection = connections_[senders_[host * kRanksPerHost].connection];
    upload_.set_relayed(true);
    zmq::message_t& message = connection.unsent.emplace_back(upload_.ByteSizeLong());
    upload_.SerializeWithCachedSizesToArray(message.data<uint8_t>());
  }

  void Obey(const pb::Command& command) {
    const uint32_t rank = rank_of_.at(command.process_id());
    Sender& sender = senders_[rank];
    Cohort& cohort = *sender.cohort;
    if (command.has_send_counts_at()) throw std::logic_error("equal counts were asked for");
    if (command.has_resend_from()) cohort.model.StartChapter();
    std::optional<pb::Batch> heartbeat =
        command.report_now() && !IsSilent(rank) ? cohort.model.Heartbeat(now_us_) : std::nullopt;
    if (!heartbeat) return;
    heartbeat->set_process_id(command.process_id());
    heartbeat->set_number(sender.next_number++);
    upload_.Clear();
    upload_.add_batches(heartbeat->SerializeAsString());
    Send(rank / kRanksPerHost);
  }

  const uint32_t ranks_;
  Script script_;
  std::deque<Cohort> cohorts_;
  std::vector<Sender> senders_;
  std::unordered_map<uint64_t, uint32_t> rank_of_;
  static constexpr int kSocketsPerUplink = 3;
  zmq::context_t context_{1, kSocketsPerUplink* kMostConnections};
  std::deque<Connection> connections_;
  std::vector<pollfd> signals_;
  pb::Upload upload_;
  Clock::time_point began_;
  uint64_t now_us_ = 0;
};

}  // namespace
}  // namespace lockstep::large_job

int main(int argc, char** argv) {
  using namespace lockstep::large_job;
  if (argc != 3 || std::stoul(argv[2]) % kRanksPerExpertModel != 0) return 2;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  Job(argv[1], std::stoul(argv[2])).Run();
}
