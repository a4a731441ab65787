#include <gtest/gtest.h>

#include <memory>
#include <thread>
#include <vector>

#include "interpose/ring/event_cursor.h"
#include "interpose/ring/note_queue.h"
#include "interpose/ring/notes.h"

namespace lockstep {
namespace {

TEST(EventRing, AReaderThatIsLappedSeesOnlyWholeEventsInOrder) {
  constexpr uint64_t kWriters = 3;
  constexpr uint64_t kEach = 200'000;
  const auto ring = std::make_unique<EventRing>();
  std::vector<std::jthread> writers;
  for (uint64_t writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&ring, writer] {
      for (uint64_t count = 1; count <= kEach; ++count) {
        const uint64_t tail[] = {count, count, count};
        ring->Write(WorkAdded{count, writer}, {std::span(tail, count % 4)});
      }
    });
  }
  const uint64_t end = kWriters * (kEach * 4 + kEach / 4 * 6);
  uint64_t newest[kWriters] = {};
  uint64_t read = 0;
  for (EventCursor cursor(*ring); cursor.place() < end;) {
    if (!cursor.Load()) {
      cursor.SkipLoss();
      continue;
    }
    const WorkAdded event = cursor.As<WorkAdded>().value();
    ASSERT_LT(event.work, kWriters);
    ASSERT_GT(event.call, std::exchange(newest[event.work], event.call));
    const auto tail = cursor.TailAfter<WorkAdded>();
    ASSERT_EQ(std::vector(tail.begin(), tail.end()), std::vector(event.call % 4, event.call));
    ++read;
    cursor.Advance();
  }
  EXPECT_GT(read, 0U);
}

TEST(NoteQueue, RefusesWhatDoesNotFitAndWrapsAround) {
  const auto queue = std::make_unique<NoteQueue>();
  for (char round = 'a'; round < 'f'; ++round) {
    const std::string note(NoteQueue::kBytes / 5 * 3, round);
    ASSERT_TRUE(queue->Push(round, 0, note));
    EXPECT_FALSE(queue->Push(0, 0, note));
    const NoteQueue::Header header = queue->Peek().value();
    EXPECT_EQ(header.event_place, static_cast<uint64_t>(round));
    EXPECT_TRUE(queue->Pop(header) == note);
    EXPECT_FALSE(queue->Peek());
  }
}

TEST(Notes, OnlyAWholeNoteIsDecoded) {
  const std::string bytes =
      EncodeNote(note::Join{1, 2, {{{"train.py", "step", 3, {4}}}, {{0, "key", "loss"}}, {5}}, 6});
  EXPECT_EQ(EncodeNote(DecodeNote(bytes).value()), bytes);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(DecodeNote(bytes.substr(0, size))) << size;
  }
}

}  // namespace
}  // namespace lockstep
