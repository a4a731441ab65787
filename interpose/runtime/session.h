#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "interpose/ring/notes.h"
#include "interpose/ring/shared_memory.h"
#include "interpose/sites/call_site.h"

namespace lockstep {

// An armed process's connection to its sender. It is never destroyed, since hooks can run during
// exit, and a forked child abandons it together with all state that hangs on it (local.h).
class Session final : public SiteSink {
 public:
  explicit Session(SharedMemory& shared) : shared_(shared) {}

  SharedMemory& shared() const { return shared_; }
  EventRing& events() const { return shared_.events; }

  void Post(const Note& note);
  // Each text is posted once.
  void PostLimitation(const std::string& text);
  void PostUnseen(const std::string& library);
  // Has sites defined again if the queue had to refuse some. For the background thread.
  void RecoverDefinitions();

  // Has `listener` hear all definitions too. It must outlive all captures.
  void ShareDefinitions(SiteSink& listener);

  void DefineSite(uint32_t id, const SiteDefinition& site) override;
  void DefineText(uint32_t id, std::string_view text) override;
  void StartGeneration(uint32_t first_id) override;

 private:
  bool Push(const Note& note, size_t bytes_to_spare);
  void PostModulesIfLoaded();
  bool PostModules();

  SharedMemory& shared_;
  std::mutex mutex_;
  std::set<std::string> limitations_;
  std::set<std::string> unseen_;
  std::atomic<uint64_t> libraries_posted_ = 0;
  std::atomic<size_t> maps_posted_ = 0;
  std::atomic<bool> definitions_refused_ = false;
  std::atomic<SiteSink*> listener_ = nullptr;
};

}  // namespace lockstep
