#include "viewer/operators/hooks.h"

#include <algorithm>
#include <cstdio>
#include <limits>
#include <system_error>
#include <thread>

#include "collector/wording/phrases.h"
#include "viewer/operators/hook_process.h"
#include "viewer/reports/json_report.h"

namespace lockstep {
namespace {

// A hook runs once, so it should get the blame that stays.
constexpr Micros kLongestWaitForMembers = 2 * kSecond;

void Complain(const std::string& text) { std::fputs(("lockstep: " + text + "\n").c_str(), stderr); }

}  // namespace

Hooks::~Hooks() {
  const auto until = std::chrono::steady_clock::now() + limits_.wait_at_exit;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    StartDue(std::numeric_limits<Micros>::max());
    if (running_.empty() || std::chrono::steady_clock::now() >= until) break;
  }
  if (!running_.empty()) Complain("leaving " + Count(running_.size(), "--exec hook") + " running");
  if (const size_t missed = dropped_ + queue_.size(); missed > 0)
    Complain("the --exec hook was too slow to be run for " + Count(missed, "finding"));
}

void Hooks::Update(const std::vector<Finding>& changes, Micros now) {
  for (const Finding& finding : changes) Enqueue(finding);
  StartDue(now);
}

void Hooks::Enqueue(const Finding& finding) {
  const auto told = told_.find(finding.id);
  const Severity known = told == told_.end() ? Severity::kNote : told->second;
  const bool is_news = !finding.withdrawn && finding.severity < known;
  const auto queued = std::ranges::find(queue_, finding.id, &Finding::id);
  if (queued == queue_.end()) {
    if (is_news) queue_.push_back(finding);
  } else if (is_news) {
    *queued = finding;
  } else {
    queue_.erase(queued);
  }
  if (finding.withdrawn) told_.erase(finding.id);
  std::ranges::stable_sort(queue_, {}, &Finding::severity);
  if (queue_.size() <= limits_.queued) return;
  told_[queue_.back().id] = queue_.back().severity;
  queue_.pop_back();
  if (dropped_++ == 0)
    Complain("the --exec hook cannot keep up, so it is not run for some findings");
}

void Hooks::StartDue(Micros now) {
  std::erase_if(running_, HasHookEnded);
  for (auto next = queue_.begin(); next != queue_.end() && running_.size() < limits_.running;) {
    if (next->awaits_members && now - next->detected_at < kLongestWaitForMembers) {
      ++next;
      continue;
    }
    told_[next->id] = next->severity;
    if (earlier_ids_) next->id += *earlier_ids_;
    try {
      running_.push_back(StartHook(command_, JsonLine(*next), limits_.run_time));
    } catch (const std::system_error& error) {
      Complain(std::string("the --exec hook did not start: ") + error.what());
    }
    next = queue_.erase(next);
  }
}

}  // namespace lockstep
