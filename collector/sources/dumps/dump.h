#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/sources/dumps/catalogue.h"
#include "collector/sources/dumps/document.h"

namespace lockstep::dumps {

// One call, or one part of a batch.
struct Entry {
  enum class State : uint8_t {
    kPending,
    kRetired,  // No longer watched, though not seen to complete. It may have failed.
    kFinished,
    kFailed,
  };

  int64_t record = 0;
  int64_t collective_seq = 0;  // From 1.
  int64_t p2p_seq = 0;
  Micros created_us = 0;  // Unix time.
  Micros completed_us = 0;
  uint32_t operation = 0;  // In the catalogue.
  uint32_t group = 0;      // In its dump.
  uint32_t thread = 0;
  State state = State::kPending;
  bool stands_for_batch = false;  // Its size is only that of one part.
};

// A group as one rank's entries show it.
struct LocalGroup {
  int64_t id = 0;    // PyTorch's `pg_id`, which differs from rank to rank.
  std::string name;  // Empty in formats before 1.5.
  bool is_default = false;
  const Backend* backend = nullptr;
  bool on_device = false;
  // Recorded by the hooks of newer releases, whose status counts all operations, from 0, and which
  // learn of a device's completions late.
  bool hooked = false;
  bool has_messages = false;
  bool messages_shift_numbers = false;  // Then collective_seq may differ between members.
  int64_t last_collective_seq = 0;
  int64_t last_p2p_seq = 0;
  Micros timeout = 0;
};

struct Status {
  int64_t enqueued = -1;
  int64_t completed = -1;
};

// One rank's Flight Recorder dump.
struct Dump {
  std::optional<std::string> error;  // Why no dump could be taken, where the file holds only that.
  std::vector<Entry> entries;        // Oldest first.
  std::vector<LocalGroup> groups;
  std::map<std::string, const Ranks*> members;  // By group name.
  std::map<int64_t, Status> statuses;           // By `pg_id`.
  uint32_t world_size = 0;                      // 0 if it does not say.
  uint32_t least_world_size = 0;
  Micros first_us = 0;
  Micros last_us = 0;  // The dump was taken no earlier, and does not say how much later.
  bool has_frames = false;
  bool numbers_messages_too = false;  // Formats before 2.0 count all calls together.
  bool cut_off = false;               // Its newest entries are lost.
  bool from_start = false;            // No entry has been overwritten or left out.
  bool pending_only = false;
};

// Empty if the document is no dump. Throws InputError as ParsePickle does.
std::optional<Dump> ReadDump(Document& document, Catalogue& catalogue);

// Makes one entry of each call, and decides which calls had finished.
void Tidy(Dump& dump, const Catalogue& catalogue);

}  // namespace lockstep::dumps
