#include "interpose/runtime/session.h"

#include "interpose/runtime/arming.h"
#include "interpose/runtime/system.h"
#include "interpose/sites/library_lifetime.h"

namespace lockstep {
namespace {

// While the sender is not reading, what can be had again gives way to what cannot.
constexpr size_t kSparedByStacks = NoteQueue::kBytes / 2;
constexpr size_t kSparedByDefinitions = NoteQueue::kBytes / 4;
constexpr size_t kMaxMapsBytes = size_t{16} << 20;

std::string FileMappings() {
  const std::string maps = ReadFile("/proc/self/maps", kMaxMapsBytes);
  std::string kept;
  for (size_t start = 0, end; (end = maps.find('\n', start)) != std::string::npos;
       start = end + 1) {
    const std::string_view line = std::string_view(maps).substr(start, end + 1 - start);
    const bool is_shared = line.find("s ") == line.find(' ') + 4;
    if (!is_shared && line.find_first_of("/[") != std::string_view::npos) kept += line;
  }
  return kept;
}

}  // namespace

void Session::Post(const Note& note) {
  if (std::holds_alternative<note::SampledStack>(note)) {
    Push(note, kSparedByStacks);
    return;
  }
  if (std::holds_alternative<note::Stacks>(note)) {
    // Not through the loader: a fork while this thread held its lock would leave the child stuck.
    PostModules();
    Push(note, kSparedByStacks);
    return;
  }
  if (std::visit(
          [](const auto& body) {
            return requires { body.stack; };
          },
          note)) {
    PostModulesIfLoaded();
  }
  if (!Push(note, 0)) SwitchOff("its sender has stopped reading");
}

void Session::PostLimitation(const std::string& text) {
  {
    const std::lock_guard lock(mutex_);
    if (!limitations_.insert(text).second) return;
  }
  Post(note::Limitation{text});
}

void Session::PostUnseen(const std::string& library) {
  {
    const std::lock_guard lock(mutex_);
    if (!unseen_.insert(library).second) return;
  }
  Post(note::Unseen{library});
}

void Session::RecoverDefinitions() {
  if (shared_.notes.free_bytes() > kSparedByStacks && definitions_refused_.exchange(false)) {
    ForgetSites();
  }
}

void Session::ShareDefinitions(SiteSink& listener) {
  listener_ = &listener;
  ForgetSites();
}

void Session::DefineSite(uint32_t id, const SiteDefinition& site) {
  if (SiteSink* listener = listener_) listener->DefineSite(id, site);
  PostModulesIfLoaded();
  if (!Push(note::Site{id, site}, kSparedByDefinitions)) definitions_refused_ = true;
}

void Session::DefineText(uint32_t id, std::string_view text) {
  if (SiteSink* listener = listener_) listener->DefineText(id, text);
  if (!Push(note::Text{id, std::string(text)}, kSparedByDefinitions)) definitions_refused_ = true;
}

void Session::StartGeneration(uint32_t first_id) {
  if (SiteSink* listener = listener_) listener->StartGeneration(first_id);
  Push(note::Generation{first_id}, kSparedByDefinitions);
}

bool Session::Push(const Note& note, size_t bytes_to_spare) {
  const std::string bytes = EncodeNote(note);
  const std::lock_guard lock(mutex_);
  const bool pushed = shared_.notes.free_bytes() >= bytes.size() + bytes_to_spare &&
                      shared_.notes.Push(events().head(), NowNs(), bytes);
  shared_.WakeSender();
  return pushed;
}

void Session::PostModulesIfLoaded() {
  const uint64_t libraries = CountLibraries().ever_loaded;
  if (libraries != libraries_posted_ && PostModules()) libraries_posted_ = libraries;
}

bool Session::PostModules() {
  std::string maps = FileMappings();
  if (maps.empty()) return false;
  const size_t hash = std::hash<std::string>()(maps);
  if (hash != maps_posted_ && !Push(note::Modules{std::move(maps)}, kSparedByDefinitions)) {
    return false;
  }
  maps_posted_ = hash;
  return true;
}

}  // namespace lockstep
