// What a chapter says about closes and faults to a reader that starts there.
#include "proto/stream_state.h"

#include <gtest/gtest.h>

#include <string>

namespace lockstep {
namespace {

pb::Record BlockingClose(const std::string& operation, bool aborted = false) {
  pb::Record record;
  record.mutable_close()->set_group(1);
  record.mutable_close()->set_thread(1);
  record.mutable_close()->set_operation(operation);
  record.mutable_close()->set_aborted(aborted);
  return record;
}

pb::Record EndOfClose() {
  pb::Record record;
  record.mutable_close_end()->set_group(1);
  return record;
}

TEST(StreamState, ACloseIsRestatedAsBlockingOnlyUntilItEnds) {
  StreamState state;
  state.Remember(BlockingClose("finalize"), 0);
  ASSERT_EQ(state.StartChapter().size(), 1);
  EXPECT_TRUE(state.StartChapter()[0].close().has_thread());

  state.Remember(EndOfClose(), 0);
  ASSERT_EQ(state.StartChapter().size(), 1);
  EXPECT_EQ(state.StartChapter()[0].close().operation(), "finalize");
  EXPECT_FALSE(state.StartChapter()[0].close().has_thread());
}

TEST(StreamState, AnEarlierEndIsNotRepeatedAfterTheNextClose) {
  StreamState state;
  state.Remember(BlockingClose("revoke", true), 0);
  state.Remember(EndOfClose(), 0);
  state.Remember(BlockingClose("destroy"), 0);
  pb::Recap recap;
  state.Repeat(1, recap);
  ASSERT_EQ(recap.records_size(), 1);
  const pb::Close& close = recap.records(0).close();
  EXPECT_EQ(close.operation(), "destroy");
  EXPECT_TRUE(close.has_thread());
  EXPECT_TRUE(close.aborted());
}

TEST(StreamState, AFaultIsRestated) {
  StreamState state;
  pb::Record fault;
  fault.mutable_device_fault()->set_code(700);
  state.Remember(fault, 0);
  ASSERT_EQ(state.StartChapter().size(), 1);
  EXPECT_EQ(state.StartChapter()[0].device_fault().code(), 700);
}

}  // namespace
}  // namespace lockstep
