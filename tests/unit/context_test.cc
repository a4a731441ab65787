// The last trusted step, and which symptoms of a host explain a fault.
#include <csignal>
#include <random>

#include "tests/unit/scripted_job.h"
#include "viewer/reports/suspect_hosts.h"

namespace lockstep::testing {
namespace {

using Seen = pb::HostEvidence::Symptom;

class TrustedStep : public OnBothBackends {};
INSTANTIATE_TEST_SUITE_P(, TrustedStep, ::testing::Bool(), NameBackend);

TEST_P(TrustedStep, IsTheOneBeforeKeysWerePairedWrongly) {
  std::mt19937 dice(16);
  for (int round = 0; round < 10; ++round) {
    const auto faulty = static_cast<int64_t>(4 + dice() % 20);
    const Finding finding = Only(Diagnose(Loop(3, 30, [&](Rank rank, int64_t step) {
      return rank == 1 && step >= faulty ? Logging({"b", "a"}) : Logging({"a", "b"});
    })));
    EXPECT_EQ(finding.last_trusted_step, faulty - 1);
    EXPECT_EQ(finding.origin, FaultOrigin::kProgram);
  }
}

TEST_P(TrustedStep, IsNotNeededIfTheFirstWrongCallHangs) {
  const Finding finding = Only(Diagnose(Loop(3, 6, [](Rank rank, int64_t step) {
    return rank == 1 && step == 3 ? Logging({"a"}) : Logging({"a", "b"});
  })));
  EXPECT_EQ(finding.step, 3);
  EXPECT_EQ(finding.last_trusted_step, std::nullopt);
}

class HostSymptoms : public ScriptedJob {
 protected:
  // One rank on each host.
  void StartHosts(const std::vector<std::string>& hosts) {
    const auto size = static_cast<Rank>(hosts.size());
    for (Rank rank = 0; rank < size; ++rank) {
      ranks_.push_back(&Start({.rank = rank, .world_size = size, .host = hosts[rank]}));
      ranks_.back()->Join(0, World(size));
      ranks_.back()->EndJoin(0);
    }
    After(100 * kSecond);
  }

  void Show(Rank rank, Seen::Type type, Micros ago, bool lasts, uint64_t memory_limit = 1) {
    pb::Record record;
    record.mutable_host_evidence()->set_memory_limit(memory_limit);
    Seen& symptom = *record.mutable_host_evidence()->add_symptoms();
    symptom.set_type(type);
    symptom.set_seen_us(ranks_[rank]->now_us - ago);
    if (!lasts) symptom.set_over_us(symptom.seen_us());
    ranks_[rank]->Add(record);
  }

  void EnterAllBut(std::optional<Rank> absent) {
    for (Rank rank = 0; rank < ranks_.size(); ++rank) {
      if (rank != absent) ranks_[rank]->Block(ranks_[rank]->Enter(Gradients()));
    }
  }

  std::pair<FaultOrigin, std::string> Judged() {
    const Report report = After(20 * kSecond);
    return {Only(report).origin, HostList(report)};
  }

  std::vector<FakeProcess*> ranks_;
  const std::pair<FaultOrigin, std::string> unexplained_{FaultOrigin::kUnknown, ""};
};

TEST_F(HostSymptoms, AJobThatOutgrowsEveryHostsLimitMakesNoneSuspect) {
  StartHosts({"a", "b"});
  Show(0, Seen::IO_PRESSURE, 0, true, 1000);
  Show(1, Seen::OOM_KILL, 0, false, 1000);
  EnterAllBut(1);
  ranks_[1]->Die(SIGKILL);
  EXPECT_EQ(Judged(), std::pair(FaultOrigin::kMachine, std::string()));
}

TEST_F(HostSymptoms, AnEarlierOomKillDoesNotExplainADeath) {
  StartHosts({"a", "b"});
  Show(1, Seen::OOM_KILL, 20 * kSecond, false);
  EnterAllBut(1);
  ranks_[1]->Die(SIGKILL);
  EXPECT_EQ(Judged(), unexplained_);
}

TEST_F(HostSymptoms, ALinkThatTheJobHasDoneWithoutDoesNotExplainAHang) {
  StartHosts({"a", "b"});
  Show(1, Seen::LINK_DOWN, 60 * kSecond, true);
  EnterAllBut(std::nullopt);
  EXPECT_EQ(Judged(), unexplained_);
}

TEST_F(HostSymptoms, AVictimsSymptomDoesNotExplainAnAbsence) {
  StartHosts({"a", "b"});
  Show(0, Seen::GPU_FAULT, 0, false);
  Show(1, Seen::LINK_DOWN, 0, true);
  EnterAllBut(1);
  EXPECT_EQ(Judged(), unexplained_);
}

TEST_F(HostSymptoms, AMomentsSleepDoesNotExplainALongAbsence) {
  StartHosts({"a", "b"});
  EnterAllBut(1);
  After(20 * kSecond);
  After(20 * kSecond);
  Show(1, Seen::UNINTERRUPTIBLE, 0, true);
  EXPECT_EQ(Judged(), unexplained_);
}

TEST_F(HostSymptoms, AHostsNameStaysOneWordOfTheList) {
  StartHosts({"-x,b[1-9] $(y)/", "c.d-1", "e", "f"});
  for (const Rank rank : {0, 1}) Show(rank, Seen::LINK_DOWN, 0, true);
  EnterAllBut(std::nullopt);
  EXPECT_EQ(Judged().second, "_x_b_1-9____y__,c.d-1\n");
}

}  // namespace
}  // namespace lockstep::testing
