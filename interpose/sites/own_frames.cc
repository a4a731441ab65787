#include "interpose/sites/own_frames.h"

#include <unistd.h>

#include <atomic>

#include "interpose/sites/frame_walk.h"
#include "interpose/sites/python_api.h"
#include "interpose/sites/thread_id.h"

namespace lockstep {
namespace {

enum class ThreadRole : uint8_t { kUnknown, kMain, kOther };

[[gnu::tls_model("initial-exec")]] thread_local ThreadRole role = ThreadRole::kUnknown;
std::atomic<int> readers = 0;
std::atomic<bool> exiting = false;
std::atomic<bool> callback_requested = false;

Object WithdrawPermission(Object /*self*/, Object /*arguments*/) {
  constexpr int kMaxWaitMilliseconds = 1000;
  exiting = true;
  for (int waited = 0; readers != 0 && waited < kMaxWaitMilliseconds; ++waited) usleep(1000);
  const PythonApi& api = *FindPythonApi();
  api.incref(api.none);
  return api.none;
}

int RegisterAtExit(void* /*unused*/) {
  constexpr int kNoArguments = 4;
  static MethodDefinition method{"lockstep_stop_reading_frames", WithdrawPermission, kNoArguments};
  const PythonApi* api = FindPythonApi();
  // PyTorch has imported it. Importing is not safe here, where an import may be half done.
  const Object module = api == nullptr ? 0 : api->dict_item(api->modules(), "atexit");
  if (module == 0) return 0;
  const Object function = api->new_function(&method, 0, 0);
  if (function != 0) api->decref(api->call_method(module, "register", "O", function));
  api->decref(function);
  api->clear_error();
  return 0;
}

}  // namespace

[[gnu::hot]] OwnFrames::OwnFrames(const Python& python) {
  if (role == ThreadRole::kUnknown) {
    role = KernelThreadId() == getpid() ? ThreadRole::kMain : ThreadRole::kOther;
  }
  if (role == ThreadRole::kOther) {
    counted_ = true;
    ++readers;
    if (exiting || python.is_finalizing() != 0) return;
  }
  thread_ = python.this_thread();
  top_ = TopFrame(ObjectReader(python, Memory::Direct()), thread_);
  if (counted_ && top_ != 0 && !callback_requested && !callback_requested.exchange(true)) {
    callback_requested = python.add_pending_call(RegisterAtExit, nullptr) == 0;
  }
}

[[gnu::hot]] OwnFrames::~OwnFrames() {
  if (counted_) --readers;
}

void OwnFrames::ResetAfterFork() {
  role = ThreadRole::kMain;
  readers = 0;
}

}  // namespace lockstep
