#pragma once

// Alignment explains unequal calls by the cheapest edit of one rank's calls:
//
//   cost = size of the edit
//        + disagreement with the program's shape
//        + differences that remain between paired calls, before and after the edit
//        + reliance on calls that were predicted, or not seen at all
//        + age of a dropped iteration that should have shown sooner
//
// A pair of calls weighs less the further it is from the first unequal one, and a second fault
// after the ranks were back in step is charged once. Blaming one of two sides costs the evidence
// that this leaves unexplained on the other. The cheaper side is at fault, and at equal cost
// neither is named alone.
namespace lockstep::cost {

// Size.

// Any edit but a dropped iteration, which a loop counter has already shown to be real.
inline constexpr double kEdit = 4;
// For each doubling of the calls edited: one branch leaves out many calls almost as easily as few.
inline constexpr double kSkippedDoubling = 1.2;
// In a loop, skipping some calls looks like repeating the others, and skips are the commoner fault.
inline constexpr double kAddedOrMovedDoubling = 1.5;

// Shape.

// Not the kind of edit that lines and loops suggest. It only decides between single calls, since
// two lines may be an `if` and its `else`.
inline constexpr double kNotSuggested = 1;
// It has a rank fall behind that the loops show to be ahead. No one call's agreement outweighs it.
inline constexpr double kAgainstLoops = 16;
// It shifts ranks that are at one line with the same keys. Sizes recur by chance, so it takes
// several later calls to show that. Gradient buckets are exempt: their sizes are all they have.
inline constexpr double kSameLine = 20;
// It moves one of two ranks that are in the same iteration to another. Small, since a counter may
// merely number the keys that a rank has.
inline constexpr double kOtherIteration = 3;
// Both of the above: line, keys and counters all say that the ranks are in step. Enough to outweigh
// other arguments in every later call.
inline constexpr double kSameLineOtherIteration = 40;

// Pairs of calls.

// Another line, key or argument.
inline constexpr double kDifference = 12;
// A key on which the ranks have never agreed may be each rank's own. It can show where a drift
// began, but costs nothing after the unequal call.
inline constexpr double kUntrustedKey = 6;
// One of the two is predicted, so that of two edits that fit, the one that was seen to wins.
inline constexpr double kPredicted = 0.5;
// History predicts lines and keys far better than sizes, which may change with every step.
inline constexpr double kUnpredictedArguments = 2;
// Nothing confirms the pair. No more than a difference, since any prediction may be wrong.
inline constexpr double kUnconfirmed = kDifference;

// Age.

// So many calls before the unequal one, a pair weighs half: the job ran on, so it may be harmless.
inline constexpr double kHalfWeightBefore = 256;
// And so many after it: ranks that are out of step soon go wrong in other ways.
inline constexpr double kHalfWeightAfter = 4;
// For each call that matched after a dropped iteration. Sizes that change from step to step show it
// within a few. The end of its loop cannot come sooner, so that is charged no age.
inline constexpr double kAgePerCall = 1;

// Evidence against a side. Each outweighs those below it together.

// It alone makes its call in an `except` or a `finally`, for an exception.
inline constexpr double kHandlesException = 8;
// Its cheapest edit is an iteration that it alone dropped.
inline constexpr double kDroppedIteration = 4;
// It alone deviates from its history on this channel.
inline constexpr double kDeviation = 2;
// It alone deviated from its history over all channels, perhaps for another reason.
inline constexpr double kProcessDeviation = 1;

}  // namespace lockstep::cost
