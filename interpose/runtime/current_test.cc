#include "interpose/runtime/current_test.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/system.h"
#include "interpose/sites/real_dlsym.h"

namespace lockstep {
namespace {

constexpr const char* kTestVariable = "PYTEST_CURRENT_TEST";
constexpr size_t kLongestTestName = 512;

constinit std::atomic<int (*)(const char*, const char*, int)> next_setenv = nullptr;

// The value ends in a phase, as in "test_a.py::test_b (call)".
void PostTest(Session& session, std::string_view value, bool inherited) {
  if (value.empty()) return;
  const std::string_view name = value.substr(0, std::min(value.rfind(" ("), kLongestTestName));
  session.Post(note::CurrentTest{std::string(name), inherited});
}

}  // namespace

void PostInheritedTest(Session& session) { PostTest(session, Environment(kTestVariable), true); }

LOCKSTEP_EXPORT int setenv(const char* name, const char* value, int replace) noexcept {
  // Other libraries' constructors may call it before ours have run.
  if (next_setenv == nullptr)
    next_setenv = reinterpret_cast<decltype(next_setenv.load())>(RealDlsym(RTLD_NEXT, "setenv"));
  const int result = next_setenv.load()(name, value, replace);
  if (result != 0 || std::strcmp(name, kTestVariable) != 0) return result;
  // A vfork child shares its parent's session.
  if (Session* session = CurrentSession(); session != nullptr && session->shared().pid == getpid())
    PostTest(*session, Environment(kTestVariable), false);
  return result;
}

}  // namespace lockstep
