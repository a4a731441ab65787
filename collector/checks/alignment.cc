#include "collector/checks/alignment.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <unordered_set>

#include "collector/checks/habit.h"
#include "collector/checks/program_order.h"
#include "collector/model/process.h"

namespace lockstep {
namespace {

constexpr uint64_t kMaxLookBack = 4096;
constexpr uint64_t kMaxLookAhead = 256;
constexpr size_t kMaxShift = 512;
constexpr size_t kMaxSwapped = 32;
constexpr size_t kMaxStarts = 64;
// A run of this many equal calls is not chance.
constexpr size_t kConvincingRun = 8;

enum class Keys { kAll, kTrusted };

bool IsTrusted(const Channel& channel, const Label& key) {
  const auto source = channel.key_sources.find(key.source);
  return source == channel.key_sources.end() || !source->second.differs_at ||
         source->second.trusted();
}

// What the call is in the program. Its sizes are left out, since they may change with every step.
uint64_t RoleOf(const CallSpec& spec, const Channel& channel, Keys keys) {
  uint64_t role = Mix(Mix(spec.site->place, spec.signature.operation), spec.shown_as);
  for (const uint32_t index : spec.keys) {
    const Label& key = spec.labels[index];
    if (keys == Keys::kAll || IsTrusted(channel, key)) role = Mix(role, *key.text);
  }
  return role;
}

// One rank's calls, followed by those that its history predicts: a blocked rank shows no more.
struct Sequence {
  Sequence(const Track& track, uint64_t begin, uint64_t end, Keys keys) {
    for (uint64_t at = begin; at < end && track.At(at) != nullptr; ++at) {
      const Call* call = track.At(at);
      calls.push_back(call);
      roles.push_back(RoleOf(*call->spec, *track.channel, keys));
      exact.push_back(Mix(roles.back(), call->spec->signature_hash));
    }
    made = calls.size();
  }

  void Rename(uint64_t role, uint64_t to) {
    for (size_t i = 0; i < made; ++i) {
      if (roles[i] != role) continue;
      roles[i] = to;
      exact[i] = Mix(to, calls[i]->spec->signature_hash);
    }
  }

  void Predict() {
    std::optional<Period> period = FindPeriod(exact);
    if (!period) period = FindPeriod(roles);
    for (size_t i = 0; period && i < 2 * kMaxShift; ++i) {
      const size_t from = calls.size() - period->distance;
      calls.push_back(calls[from]);
      roles.push_back(roles[from]);
      exact.push_back(exact[from]);
    }
  }

  Step StepAt(size_t index) const {
    return {index == 0 ? nullptr : calls[index - 1], calls[index]};
  }

  std::vector<Call> Copy(size_t begin, size_t count) const {
    std::vector<Call> copy;
    for (const Call* call : std::span(calls).subspan(begin, count)) copy.push_back(*call);
    return copy;
  }

  size_t made = 0;
  std::vector<const Call*> calls;
  std::vector<uint64_t> roles;
  std::vector<uint64_t> exact;
};

struct Shift {
  size_t calls = 0;
  bool witnessed = false;  // By calls that were made, rather than predicted.
  size_t quality = 0;      // How long the sequences agree after it, up to kConvincingRun.
};

class Aligner {
 public:
  Aligner(const Track& reference, const Track& suspect, uint64_t position, Keys keys)
      : channel_(*reference.channel),
        begin_(std::max({reference.first_kept, suspect.first_kept,
                         position - std::min(position, kMaxLookBack)})),
        unequal_(position - begin_),
        reference_(reference, begin_, position + kMaxLookAhead, keys),
        suspect_(suspect, begin_, position + kMaxLookAhead, keys),
        suspect_ended_(suspect_.made <= unequal_),
        are_counterparts_(!suspect_ended_ && AreCounterparts(reference, suspect, position)) {
    EquateRootBranches();
    reference_.Predict();
    if (!suspect_ended_) suspect_.Predict();
  }

  // The earliest edit after which the two sequences agree again.
  std::optional<Story> FindEdit() const {
    for (const size_t start : Starts()) {
      std::optional<Story> swap = FindSwap(start);
      // A skip in a repeating sequence looks like a rotation, until calls show the ranks in step.
      if (swap && start + swap->calls.size() < std::min(reference_.made, suspect_.made))
        return swap;
      std::optional<Story> shift = FindShift(start, swap ? kConvincingRun : 1);
      if (start == unequal_ && IsInStepAfter(start)) {
        // In a loop, one odd call can also be read as a whole round added or left out.
        if (are_counterparts_ || !shift || shift->calls.size() > 1)
          return Story{Story::Type::kDifferent, begin_ + start};
      }
      if (shift) return shift;
      if (swap) return swap;
    }
    return std::nullopt;
  }

  // For calls that neither rank has made before, so that only the program's shape can tell.
  Story Guess() const {
    const Step theirs = reference_.StepAt(unequal_);
    const Story skipped{Story::Type::kSkipped, begin_ + unequal_, {*theirs.call}};
    const Story different{Story::Type::kDifferent, begin_ + unequal_};
    if (suspect_ended_) {
      const bool another_key = theirs.before != nullptr &&
                               IsSameLine(*theirs.before, *theirs.call) &&
                               reference_.roles[unequal_ - 1] != reference_.roles[unequal_];
      return another_key ? skipped : different;
    }
    const Step its = suspect_.StepAt(unequal_);
    if (are_counterparts_) return different;
    Lead lead = LeadInLoops(theirs, its);
    if (lead == Lead::kUnknown) lead = LeadInLines(theirs, its);
    if (lead == Lead::kFirst) return {Story::Type::kExtra, begin_ + unequal_, {*its.call}};
    return lead == Lead::kSecond ? skipped : different;
  }

 private:
  // A root often makes its call in a branch of its own. Two such places, each of which only one
  // side uses, are one call of the program.
  void EquateRootBranches() {
    const auto uses = [](const Sequence& side, const Call& other) {
      return std::ranges::any_of(side.calls, [&](const Call* call) {
        return call->spec->site->place == other.spec->site->place;
      });
    };
    std::unordered_set<uint64_t> tried;
    for (size_t i = 0; i < std::min({unequal_, reference_.made, suspect_.made}); ++i) {
      const uint64_t role = suspect_.roles[i];
      if (!suspect_.calls[i]->spec->signature.root || role == reference_.roles[i] ||
          !tried.insert(role).second || uses(reference_, *suspect_.calls[i]) ||
          uses(suspect_, *reference_.calls[i])) {
        continue;
      }
      suspect_.Rename(role, reference_.roles[i]);
    }
  }

  static bool IsSameLine(const Call& a, const Call& b) {
    return a.spec->site->cited() != nullptr && b.spec->site->cited() != nullptr &&
           a.spec->site->cited()->line == b.spec->site->cited()->line &&
           a.spec->site->cited()->function == b.spec->site->cited()->function;
  }

  // Where runs of differing calls begin, since the ranks were last clearly in step. Ranks may
  // rightly differ in site or key, so each of these is only a candidate.
  std::vector<size_t> Starts() const {
    std::vector<size_t> starts;
    size_t run = 0;
    bool run_varies = false;  // A run of one repeated call would survive a shift.
    for (size_t i = 0; i < unequal_; ++i) {
      if (reference_.roles[i] != suspect_.roles[i]) {
        if (run > 0 || i == 0) starts.push_back(i);
        run = 0;
        run_varies = false;
        continue;
      }
      run_varies |= run++ > 0 && reference_.roles[i] != reference_.roles[i - 1];
      if (run >= kConvincingRun && run_varies) starts.clear();
    }
    if (starts.size() > kMaxStarts) starts.erase(starts.begin(), starts.end() - kMaxStarts);
    if (!suspect_ended_) starts.push_back(unequal_);
    return starts;
  }

  // Whether both have made further calls, and the same ones.
  bool IsInStepAfter(size_t index) const {
    const size_t end = std::min({reference_.made, suspect_.made, index + 1 + kConvincingRun});
    return index + 1 < end &&
           std::equal(reference_.exact.begin() + index + 1, reference_.exact.begin() + end,
                      suspect_.exact.begin() + index + 1);
  }

  std::optional<Story> FindSwap(size_t start) const {
    const size_t made = std::min(reference_.made, suspect_.made);
    const auto theirs = reference_.exact.begin() + start;
    for (size_t count = 2; count <= kMaxSwapped && start + count <= made; ++count) {
      const size_t end = start + count;
      if (!std::is_permutation(theirs, theirs + count, suspect_.exact.begin() + start)) continue;

      const bool in_step = end == made || reference_.roles[end] == suspect_.roles[end];
      const auto unmoved =
          std::inner_product(theirs, theirs + count, suspect_.exact.begin() + start, size_t{0},
                             std::plus{}, std::equal_to{});
      // Two unrelated differences far apart may happen to cancel.
      if (!in_step || unmoved > kConvincingRun / 2) continue;
      if (end <= unequal_) break;
      return Story{Story::Type::kSwapped, begin_ + start, reference_.Copy(start, count)};
    }
    return std::nullopt;
  }

  std::optional<Story> FindShift(size_t start, size_t least_quality) const {
    Shift skipped = BestShift(reference_, suspect_, start);
    Shift extra = BestShift(suspect_, reference_, start);
    // In a loop, skipping some calls and repeating the others look alike.
    const Lead lead = LeadInLoops(reference_.StepAt(start), suspect_.StepAt(start));
    if (lead == Lead::kFirst && !skipped.witnessed) skipped = {};
    if (lead == Lead::kSecond && !extra.witnessed) extra = {};
    if (std::max(skipped.quality, extra.quality) < least_quality) return std::nullopt;
    const auto merit = [](const Shift& shift, bool fits_lead, size_t cost) {
      return std::tuple(shift.quality, fits_lead, -static_cast<int64_t>(cost));
    };
    if (merit(skipped, lead == Lead::kSecond, skipped.calls) >=
        merit(extra, lead == Lead::kFirst, 2 * extra.calls)) {
      return Story{Story::Type::kSkipped, begin_ + start, reference_.Copy(start, skipped.calls)};
    }
    return Story{Story::Type::kExtra, begin_ + start, suspect_.Copy(start, extra.calls)};
  }

  // The fewest calls to drop from `longer` at `start` so that it goes on as `shorter` does.
  Shift BestShift(const Sequence& longer, const Sequence& shorter, size_t start) const {
    const bool same_role = longer.roles[start] == shorter.roles[start];
    const auto tokens = same_role ? &Sequence::exact : &Sequence::roles;
    // Another size at one site is a mismatch, unless buckets or later calls say otherwise.
    const size_t evidence_needed = same_role && !longer.calls[start]->spec->in_backward ? 2 : 0;
    const bool keys_trusted = std::ranges::all_of(longer.calls[start]->spec->keys, [&](auto index) {
      return IsTrusted(channel_, longer.calls[start]->spec->labels[index]);
    });
    Shift best;
    for (size_t shift = 1; shift <= kMaxShift && best.quality < kConvincingRun; ++shift) {
      size_t end = start;
      while (end < shorter.made && end + shift < longer.calls.size() &&
             (longer.*tokens)[end + shift] == (shorter.*tokens)[end]) {
        ++end;
      }
      const size_t matched = end - start;
      const size_t witnessed =
          std::min(matched, longer.made - std::min(longer.made, start + shift));
      const bool uncontradicted = end == shorter.made || end + shift == longer.made;
      const bool explains =
          end > unequal_ || uncontradicted || (keys_trusted && witnessed >= kConvincingRun);
      if (matched == 0 || !explains || witnessed < evidence_needed) continue;
      if (end + shift == longer.made && end + shift <= unequal_ && !suspect_ended_) continue;
      const size_t quality = uncontradicted ? kConvincingRun : std::min(matched, kConvincingRun);
      if (quality > best.quality) best = {shift, witnessed > 0, quality};
    }
    return best;
  }

  const Channel& channel_;
  const uint64_t begin_;
  const size_t unequal_;
  Sequence reference_;
  Sequence suspect_;
  const bool suspect_ended_;
  const bool are_counterparts_;
};

}  // namespace

bool AreCounterparts(const Track& a, const Track& b, uint64_t position) {
  const auto place = [](const Track& track, uint64_t at) {
    return track.At(at)->spec->site->place;
  };
  if (place(a, position) == place(b, position)) return true;
  const uint64_t begin =
      std::max({a.first_kept, b.first_kept, position - std::min(position, kMaxLookBack)});
  for (uint64_t at = position; at-- > begin;) {
    const bool a_was_there = place(a, at) == place(a, position);
    const bool b_was_there = place(b, at) == place(b, position);
    if (a_was_there || b_was_there) return a_was_there && b_was_there;
  }
  return false;
}

std::optional<Leap> FindLoneLeap(const Track& reference, const Track& suspect, uint64_t position) {
  if (!suspect.leap_watch) return std::nullopt;
  const CallSpec& awaited = *reference.At(position)->spec;
  for (const Leap& leap : suspect.leap_watch->leaps()) {
    const uint64_t source = leap.call.spec->labels[leap.call.spec->counters[leap.counter]].source;
    const bool shared =
        reference.leap_watch &&
        std::ranges::count(reference.leap_watch->leaps(), leap.position, &Leap::position) > 0;
    // The reference may have made the same leap within a gap.
    const bool comparable =
        reference.seat->process->gaps == 0 || reference.first_kept < leap.position;
    if (!shared && comparable && leap.position <= position &&
        std::ranges::count(awaited.labels, source, &Label::source) > 0) {
      return leap;
    }
  }
  return std::nullopt;
}

Story Align(const Track& reference, const Track& suspect, uint64_t position) {
  const bool suspect_ended = suspect.At(position) == nullptr;
  if (suspect_ended && suspect.end_kept() != position) return {Story::Type::kDifferent, position};

  const Aligner aligner(reference, suspect, position, Keys::kAll);
  std::optional<Story> edit = aligner.FindEdit();
  if (!edit) edit = Aligner(reference, suspect, position, Keys::kTrusted).FindEdit();
  Story story = edit ? *edit : aligner.Guess();
  const std::optional<Leap> leap = FindLoneLeap(reference, suspect, position);
  if (!leap || story.start != position) return story;

  // A whole dropped step leaves equal calls behind it. It shows when the loop runs out, or at once
  // where sizes change from step to step.
  const auto step_of = [&](const Track& track) {
    return Step{track.At(position - 1), track.At(position)};
  };
  const bool ran_out = suspect_ended || (story.type == Story::Type::kSkipped && !edit) ||
                       LeadInLoops(step_of(reference), step_of(suspect)) == Lead::kSecond;
  const bool shows_at_once =
      position == leap->position ||
      (story.type == Story::Type::kDifferent && position < leap->position + kConvincingRun);
  if (!ran_out && !shows_at_once) return story;
  const Call* missed = reference.At(leap->position);
  return {Story::Type::kSkipped, leap->position, {missed != nullptr ? *missed : leap->call}, leap};
}

std::optional<bool> BreaksHabitAt(const Track& track, uint64_t position, Difference aspect) {
  if (track.At(position) == nullptr) return std::nullopt;
  std::vector<uint64_t> tokens;
  std::vector<uint64_t> counted;
  for (uint64_t at = std::max(track.first_kept, position - std::min(position, kMaxLookBack));
       at <= position; ++at) {
    const Call& call = *track.At(at);
    tokens.push_back(Mix(RoleOf(*call.spec, *track.channel, Keys::kTrusted),
                         HashOf(call.spec->signature, aspect)));
    if (at < position)
      counted.push_back(Mix(tokens.back(), call.spec->counters.empty() ? 0 : call.counters[0]));
  }
  // In a long run of equal calls, only the loop's counter says how near its end should be.
  if (const std::optional<Period> period = FindPeriod(counted);
      period && period->matched >= kConvincingRun) {
    return tokens.back() != tokens[counted.size() - period->distance];
  }
  return BreaksHabit(tokens);
}

}  // namespace lockstep
