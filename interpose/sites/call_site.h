// The hot path: where the calling thread is, as a few numbers.
//
// Any thread may capture, with or without the GIL. Once a site and its texts have been seen, a
// capture allocates nothing, waits for nothing and makes no system call. Nothing here throws or
// changes errno.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/sites/stack.h"

namespace lockstep {

// Site ids and text ids come from one counter that starts at 1. None is ever reused.
inline constexpr uint32_t kNoSite = 0;

// Trivially copyable. Labels are innermost first; entries from label_count on are zero.
struct CapturedSite {
  uint32_t site = kNoSite;
  bool has_user_frame = false;  // A Python frame of the job's own, rather than a package's.
  uint8_t label_count = 0;
  uint8_t text_mask = 0;                 // Bit i: label_values[i] is a text id, not a number.
  uint8_t label_names[kMaxLabels] = {};  // Indexes into the site's label_names.
  int64_t label_values[kMaxLabels] = {};
};

struct LabelName {
  uint32_t frame = 0;  // Index into the site's Python frames.
  std::string name;
  LabelRole role = LabelRole::kVariable;
};

// The exception for which an `except` or a `finally` is running.
struct HandledException {
  std::string type;
  PythonFrame raised_at;  // The job's own innermost frame, if its traceback has one.
  std::string message;    // Its first argument, if that is a string. Not in a site.
};

struct SiteDefinition {
  std::vector<PythonFrame> frames;  // Innermost first. Empty for a native site.
  // Every variable that may give a label here, at most 255. A call has values for a few of them.
  std::vector<LabelName> label_names;
  // Return addresses, innermost first. With Python frames, those of the site's first call.
  std::vector<uint64_t> native;
  std::optional<HandledException> handled;
};

// Hears each definition on the capturing thread, before any capture returns its id. Several
// threads may call at once. The same site or text may be defined again under a new id.
class SiteSink {
 public:
  virtual void DefineSite(uint32_t id, const SiteDefinition& site) = 0;
  virtual void DefineText(uint32_t id, std::string_view text) = 0;
  // The tables were emptied. Lower ids now come only from captures under way and from results
  // that the caller kept, so a reader stays bounded by keeping this generation and the one before.
  virtual void StartGeneration(uint32_t first_id) = 0;

 protected:
  ~SiteSink() = default;
};

// Call before the first capture. Cheap: it reads LOCKSTEP_LABELS and does not touch Python. The
// sink must outlive all captures.
void StartSites(SiteSink* sink);

// The Python stack with its labels or, on a thread with no Python frame, the native stack.
// Gives kNoSite before StartSites, when re-entered (from the sink, or a signal handler), or when
// out of memory.
CapturedSite CaptureSite();

// Starts a new generation, so that all is defined again. For when definitions were lost. Not to
// be called from the sink.
void ForgetSites();

// Call in the child of a fork, before it captures. Keeps the sink and starts with empty tables,
// without telling the sink. Async-signal-safe.
void ResetSitesAfterFork();

// Why this process's Python frames cannot be read, as a sentence for the user. Empty if they can,
// or if it has no Python.
std::string PythonLimitation();

}  // namespace lockstep
