#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "interpose/attach/target.h"
#include "interpose/sender/outlines.h"
#include "interpose/sites/source_reader.h"
#include "interpose/sites/stack_description.h"
#include "proto/snapshot.pb.h"

namespace lockstep::attach {

// One look at a thread's Python frames.
struct Look {
  pb::Stack stack;
  // These leave out PyTorch and the standard library, in which a thread may wait by polling.
  uint64_t state = 0;  // A hash of its lines and its integer variables.
  std::map<std::pair<uintptr_t, std::string>, int64_t> counters;  // By frame and name.
};

// Describes the Python frames of one process, with their source lines.
class FrameReader {
 public:
  // The target must have a Python.
  explicit FrameReader(Target& target) : target_(target), reader_(target.python->reader()) {}

  Look LookAt(uintptr_t thread_state);
  // The exception that the thread is handling, with the frames that it has passed through.
  std::optional<pb::Exception> Handled(uintptr_t thread_state);
  // For the byte offset that a traceback holds. Null if it is no place in any code.
  const pb::Frame* FrameAt(Object code, int offset);

 private:
  struct Described {
    pb::Frame frame;
    StackDescription description;
    bool is_own = false;  // Neither PyTorch's nor the standard library's.
  };

  const Described* Describe(const RawFrame& raw);
  std::string AbsolutePath(const std::string& file) const;
  std::vector<RawFrame> Walk(uintptr_t thread_state);
  void AddLabels(const RawFrame& raw, const Described& described, Look& look) const;
  uint64_t HashOfIntegers(const RawFrame& raw) const;

  Target& target_;
  const ObjectReader& reader_;
  std::map<std::pair<Object, uintptr_t>, std::optional<Described>> described_;
  SourceReader sources_;
  PythonFiles files_;
};

}  // namespace lockstep::attach
