#include <gtest/gtest.h>

#include <thread>

#include "proto/collector_address.h"
#include "proto/listener.h"
#include "proto/uplink.h"

namespace lockstep {
namespace {

class TransportTest : public ::testing::Test {
 protected:
  // Returns whether it was let through.
  bool Deliver(size_t bytes) {
    pb::Upload upload;
    upload.add_batches(std::string(bytes, 'x'));
    const auto refused = [&] {
      return listener_.refusals().flooding + listener_.refusals().oversized;
    };
    const uint64_t refused_before = refused();
    while (!uplink_.Send(upload)) std::this_thread::yield();
    for (Listener::Message message; refused() == refused_before; std::this_thread::yield()) {
      if (listener_.Receive(message)) return true;
    }
    return false;
  }

  Listener listener_{{"tcp://127.0.0.1:*"}};
  zmq::context_t context_;
  Uplink uplink_{context_, {listener_.address()}};
};

TEST_F(TransportTest, CountsAnOversizedMessageAndGoesOn) {
  EXPECT_TRUE(Deliver(kMaxBatchBytes));
  EXPECT_FALSE(Deliver(kMaxMessageBytes));
  EXPECT_EQ(listener_.refusals().oversized, 1U);
  EXPECT_TRUE(Deliver(10));
}

TEST_F(TransportTest, CountsAFloodAndRecovers) {
  size_t admitted = 0;
  while (Deliver(size_t{4} << 20)) ++admitted;
  EXPECT_GE(admitted, 7U);
  EXPECT_EQ(listener_.refusals().flooding, 1U);
  while (!Deliver(10)) std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

TEST(Uplink, KeepsTheLastWordsOfACollectorThatHasGone) {
  std::optional<Listener> listener(std::in_place, Endpoint{"tcp://127.0.0.1:*"});
  zmq::context_t context;
  Uplink uplink(context, {listener->address()});
  while (!uplink.Send({})) std::this_thread::yield();
  Listener::Message message;
  while (!listener->Receive(message)) std::this_thread::yield();
  ASSERT_FALSE(uplink.Receive());

  pb::Download farewell;
  farewell.set_answer("bye");
  listener->Send(message.peer, farewell);
  listener.reset();
  while (uplink.state() != Uplink::State::kLost) std::this_thread::yield();

  EXPECT_FALSE(uplink.Send({}));
  EXPECT_EQ(uplink.Receive().value_or(pb::Download()).answer(), "bye");
}

TEST(CollectorAddress, FindsTheFirstNodeOfASlurmList) {
  EXPECT_EQ(FirstSlurmNode("gpu[07-10,12],cpu1"), "gpu07");
  EXPECT_EQ(FirstSlurmNode("a-1,a-2"), "a-1");
  EXPECT_EQ(FirstSlurmNode("rack[2,4]-n[003-009].ib,x"), "rack2-n003.ib");
}

}  // namespace
}  // namespace lockstep
