#include "viewer/console/serving/service.h"

#include <map>
#include <random>
#include <set>
#include <thread>

#include "viewer/console/serving/answerer.h"

namespace lockstep::console {
namespace {

constexpr size_t kMaxConsoles = 64;
constexpr Micros kGoneAfter = 3 * kSecond;
// ZeroMQ drops what a console has not read by the time that its connection closes.
constexpr std::chrono::milliseconds kTimeToReadLastAnswer{250};

uint64_t NewCollectorId() {
  std::random_device random;
  return uint64_t{random()} << 32 | random() | 1;
}

class Service : public CheckObserver {
 public:
  // The last findings come after a console's last query, so it is told without asking.
  ~Service() override {
    try {
      for (const auto& [peer, console] : consoles_)
        collector_->Answer({peer}, answerer_->LastAnswer(console.query));
    } catch (const std::exception&) {
      return;  // The collector has failed, and `lockstep run` must go on without it.
    }
    if (!consoles_.empty()) std::this_thread::sleep_for(kTimeToReadLastAnswer);
  }

  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override {
    collector_ = &collector;
    if (!answerer_) answerer_.emplace(collector.engine(), NewCollectorId());
    if (!changes.empty()) answerer_->NoteChangedFindings();
    for (const std::string& peer : TakeQueries()) {
      wire::Answer health;
      health.set_backlog_us(collector.backlog());
      health.set_wrong_keys(collector.refusals().wrong_key);
      wire::Query& query = consoles_[peer].query;
      collector.Answer({peer}, answerer_->Answer(query) + health.SerializeAsString());
      query.clear_sample_stacks();
    }
    collector.RequestStacks(answerer_->TakeStackRequests());
  }

 private:
  struct Console {
    wire::Query query;
    Micros heard_at = 0;
  };

  // Returns the consoles that asked. Each gets one answer, however often it did.
  std::set<std::string> TakeQueries() {
    const Micros now = collector_->now();
    std::erase_if(consoles_,
                  [&](const auto& entry) { return now - entry.second.heard_at > kGoneAfter; });
    std::set<std::string> peers;
    for (const auto& [peer, bytes] : collector_->queries()) {
      wire::Query query;
      if (!query.ParseFromString(bytes)) continue;
      if (consoles_.size() >= kMaxConsoles && !consoles_.contains(peer)) continue;
      query.DiscardUnknownFields();
      Console& console = consoles_[peer];
      if (console.query.sample_stacks()) query.set_sample_stacks(true);
      console = {std::move(query), now};
      peers.insert(peer);
    }
    return peers;
  }

  LiveCollector* collector_ = nullptr;
  std::optional<Answerer> answerer_;
  std::map<std::string, Console> consoles_;
};

}  // namespace
}  // namespace lockstep::console

std::unique_ptr<lockstep::CheckObserver> lockstep::MakeConsoleService() {
  return std::make_unique<console::Service>();
}
