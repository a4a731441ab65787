#pragma once

#include <chrono>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>

#include "viewer/console/link.h"
#include "viewer/console/screen/navigator.h"
#include "viewer/console/watch.h"

namespace lockstep::console {

// The newest answer: a live collector's while it answers, else its trace's, else the last one
// given.
class Feed {
 public:
  // Throws InputError for a target that is neither an address nor a trace.
  explicit Feed(const WatchOptions& options);
  ~Feed();

  // Waits until there is something to show, `patience` has passed, or the key is refused.
  void AwaitFirstAnswer(std::chrono::milliseconds patience);
  // Does not block.
  void Update(const wire::Query& query);
  // Until an answer or input comes, or a moment has passed. False if `input` has been hung up.
  bool Wait(int input);

  const wire::Answer& answer() const { return answer_; }
  Source source();
  // The destructor would wait for that.
  bool is_reading_trace() const { return reading_.valid(); }

 private:
  struct Trace;

  void Attach();
  void FollowFolder();
  void Keep(wire::Answer answer);

  const bool insecure_;
  std::optional<std::filesystem::path> folder_;
  std::filesystem::file_time_type address_written_at_;
  std::optional<Link> link_;
  std::future<std::unique_ptr<Trace>> reading_;
  std::unique_ptr<Trace> trace_;
  std::string remark_;
  wire::Answer answer_;
};

}  // namespace lockstep::console
