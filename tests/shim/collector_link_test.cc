#include "interpose/sender/collector_link.h"

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "proto/listener.h"

namespace lockstep {
namespace {

constexpr uint64_t kProcess = 42;
using Numbers = std::vector<uint64_t>;

class CollectorLinkTest : public testing::Test {
 protected:
  // A batch holds its own number. Every tenth starts a chapter.
  void Add(uint64_t count, size_t bytes = 16) {
    for (; count > 0; --count) {
      std::string text = std::to_string(log_.end());
      text.resize(bytes, ' ');
      log_.Add({log_.end(), log_.end() % 10 == 0, text});
    }
  }

  Numbers ReceiveThrough(uint64_t last) {
    Numbers numbers;
    while (numbers.empty() || numbers.back() != last) {
      link_.Exchange(log_);
      if (listener_->Receive(message_)) {
        for (const std::string& batch : message_.upload.batches())
          numbers.push_back(std::stoull(batch));
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
    return numbers;
  }

  void Tell(pb::Command command, uint64_t process = kProcess) {
    command.set_process_id(process);
    pb::Download download;
    *download.add_commands() = command;
    listener_->Send(message_.peer, download);
  }

  void AskAgainFrom(uint64_t number, uint64_t process = kProcess) {
    pb::Command command;
    command.set_resend_from(number);
    Tell(command, process);
  }

  // Commands arrive in order, so the earlier ones have been obeyed once this returns.
  void Synchronize() {
    pb::Command command;
    command.set_send_stacks(true);
    Tell(command);
    while (!link_.Exchange(log_).stacks) std::this_thread::yield();
  }

  std::optional<Listener> listener_{std::in_place, Endpoint{"tcp://127.0.0.1:*", Key{1}}};
  Listener::Message message_;
  Warnings warnings_{0};
  BatchLog log_;
  CollectorLink link_{{listener_->address(), Key{1}}, {}, kProcess, warnings_};
};

TEST_F(CollectorLinkTest, SendsMoreThanItsQueueHoldsWithoutHoles) {
  Add(1000);
  EXPECT_EQ(ReceiveThrough(999).size(), 1000U);
  EXPECT_TRUE(link_.connected());
}

TEST_F(CollectorLinkTest, ServesARepeatedRequestOnceAndIgnoresAnotherProcesses) {
  Add(5);
  ReceiveThrough(4);
  AskAgainFrom(0, kProcess + 1);
  AskAgainFrom(3);
  Synchronize();
  AskAgainFrom(3);
  Synchronize();
  Add(1);
  EXPECT_EQ(ReceiveThrough(5), (Numbers{3, 4, 5}));
}

TEST_F(CollectorLinkTest, ResendsFromTheOldestChapterKept) {
  Add(95, 100'000);
  ASSERT_EQ(log_.begin(), 60U);
  ReceiveThrough(94);
  AskAgainFrom(0);
  EXPECT_EQ(ReceiveThrough(94).front(), 60U);
}

TEST_F(CollectorLinkTest, NoticesALostCollector) {
  Add(1);
  ReceiveThrough(0);
  listener_.reset();
  while (link_.connected()) link_.Exchange(log_);
  EXPECT_FALSE(link_.end_received());
}

}  // namespace
}  // namespace lockstep
