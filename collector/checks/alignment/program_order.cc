#include "collector/checks/alignment/program_order.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "collector/model/units.h"

namespace lockstep {
namespace {

std::vector<const Frame*> OutermostFirst(const Call& call) {
  const Site& site = *call.spec->site;
  std::vector<const Frame*> frames;
  frames.reserve(site.own.size());
  for (auto index = site.own.rbegin(); index != site.own.rend(); ++index) {
    frames.push_back(site.frames[*index].get());
  }
  return frames;
}

// Each loop around the call, named by the path that leads to it, outermost first.
std::vector<uint64_t> LoopsAround(const Call& call) {
  std::vector<uint64_t> loops;
  uint64_t path = 0;
  for (const Frame* frame : OutermostFirst(call)) {
    path = Mix(path, frame->function);
    for (const uint32_t line : frame->loops) loops.push_back(Mix(path, line));
    path = Mix(path, frame->line);
  }
  return loops;
}

size_t LoopsKept(const Step& step) {
  const std::vector<uint64_t> before = LoopsAround(*step.before);
  return std::ranges::mismatch(before, LoopsAround(*step.call)).in1 - before.begin();
}

std::optional<bool> HasChanged(const Step& step, uint64_t source) {
  const std::optional<int32_t> before = CounterFrom(*step.before, source);
  const std::optional<int32_t> now = CounterFrom(*step.call, source);
  return before && now ? std::optional(*before != *now) : std::nullopt;
}

// Whether `now` is further down in a function that `before` was in, below the frame at `depth`.
bool GoesOnWithin(const std::vector<const Frame*>& before, const std::vector<const Frame*>& now,
                  size_t depth) {
  for (++depth; depth < std::min(before.size(), now.size()); ++depth) {
    if (before[depth]->function != now[depth]->function) return false;
    if (before[depth]->line != now[depth]->line) return before[depth]->line < now[depth]->line;
  }
  return false;
}

}  // namespace

Lead LeadInLoops(const Step& first, const Step& second) {
  if (first.before == nullptr || second.before == nullptr) return Lead::kUnknown;
  const CallSpec& spec = *first.call->spec;
  for (auto index = spec.counters.rbegin(); index != spec.counters.rend(); ++index) {
    const std::optional<bool> first_changed = HasChanged(first, spec.labels[*index].source);
    const std::optional<bool> second_changed = HasChanged(second, spec.labels[*index].source);
    if (first_changed && second_changed && first_changed != second_changed) {
      return *first_changed ? Lead::kFirst : Lead::kSecond;
    }
  }
  const size_t first_loops = LoopsKept(first);
  const size_t second_loops = LoopsKept(second);
  if (first.before->spec->site->path == second.before->spec->site->path &&
      first_loops != second_loops) {
    return first_loops < second_loops ? Lead::kFirst : Lead::kSecond;
  }
  return Lead::kUnknown;
}

Lead LeadInLines(const Step& first, const Step& second) {
  const std::vector<const Frame*> firsts = OutermostFirst(*first.call);
  const std::vector<const Frame*> seconds = OutermostFirst(*second.call);
  std::vector<const Frame*> befores;
  if (first.before != nullptr) befores = OutermostFirst(*first.before);
  for (size_t depth = 0; depth < std::min(firsts.size(), seconds.size()); ++depth) {
    const Frame& a = *firsts[depth];
    const Frame& b = *seconds[depth];
    if (a.function != b.function) break;
    if (depth >= befores.size() || befores[depth]->function != a.function) befores.clear();
    const uint32_t start = befores.empty() ? 0 : befores[depth]->line;
    if (a.line != b.line) {
      // A line at or above the previous call's was reached by going round a loop, unless the rank
      // has yet to return to it.
      const auto distance = [&](const std::vector<const Frame*>& frames) {
        const uint32_t line = frames[depth]->line;
        const bool is_still_there = line == start && GoesOnWithin(befores, frames, depth);
        return std::pair(line <= start && !is_still_there, line);
      };
      return distance(firsts) > distance(seconds) ? Lead::kFirst : Lead::kSecond;
    }
    if (a.line != start) befores.clear();
  }
  return Lead::kUnknown;
}

std::optional<int32_t> CounterFrom(const Call& call, uint64_t loop) {
  for (size_t i = 0; i < call.spec->counters.size(); ++i) {
    if (call.spec->labels[call.spec->counters[i]].source == loop) return call.counters[i];
  }
  return std::nullopt;
}

std::optional<bool> InSameIteration(const Call& a, const Call& b) {
  std::optional<bool> same;
  for (size_t i = 0; i < a.spec->counters.size() && same != false; ++i) {
    const auto other = CounterFrom(b, a.spec->labels[a.spec->counters[i]].source);
    if (other) same = *other == a.counters[i];
  }
  return same;
}

bool HasRunOutFirst(const Step& first, const Step& second, uint64_t loop) {
  const auto counter = [&](const Call* call) {
    return call == nullptr ? std::nullopt : CounterFrom(*call, loop);
  };
  // A loop that has started again counts lower, and no counter at all is lower still.
  const auto has_left = [&](const Step& step) { return counter(step.call) < counter(step.before); };
  return has_left(first) && !has_left(second) && counter(first.before) != counter(second.before);
}

bool IsNextKey(const Step& step) {
  if (step.before == nullptr) return false;
  const CallSpec& before = *step.before->spec;
  const CallSpec& now = *step.call->spec;
  const Frame* a = before.site->cited();
  const Frame* b = now.site->cited();
  return a != nullptr && b != nullptr && a->line == b->line && a->function == b->function &&
         std::ranges::any_of(now.keys, [&](uint32_t index) {
           const Label* key = before.KeyFrom(now.labels[index].source);
           return key == nullptr || key->text != now.labels[index].text;
         });
}

}  // namespace lockstep
