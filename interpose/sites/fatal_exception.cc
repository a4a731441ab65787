// An audit hook is the one place where Python tells of exceptions at no cost to running code.
// An uncaught exception raises the event sys.excepthook. A worker's wrapper catches its exception
// instead, but formatting it raises other events, at which it is still being handled.
#include "interpose/sites/fatal_exception.h"

#include <unistd.h>

#include <atomic>
#include <new>
#include <string_view>

#include "interpose/sites/frame_search.h"
#include "interpose/sites/python_api.h"
#include "interpose/sites/python_dicts.h"
#include "interpose/sites/stack_description.h"
#include "interpose/sites/thread_id.h"

namespace lockstep {
namespace {

constexpr FunctionName kProcessBootstrap{"_bootstrap", "multiprocessing/process.py"};

std::atomic<FatalExceptionCallback> current_callback = nullptr;
std::atomic<bool> hook_requested = false;
std::atomic<pid_t> reported_by = 0;  // A process id, so that a forked child starts afresh.

struct Raised {
  Object type = 0;
  Object value = 0;
  Object traceback = 0;
};

class Watcher {
 public:
  Watcher(const Python& python, const PythonApi& api)
      : reader_(python, Memory::Direct()), api_(api) {}

  void OnExceptHook(Object arguments) const {
    // Under a Python frame, an extension is printing an error that it then drops. At the
    // interactive prompt, the process lives on too.
    if (TopFrame(reader_, reader_.python().this_thread()) != 0) return;
    if (api_.sys_attribute("ps1") != 0) return;
    const std::optional<std::vector<Object>> items = reader_.Items(arguments);
    if (items && items->size() == 4) Report({(*items)[1], (*items)[2], (*items)[3]}, std::nullopt);
  }

  // To format a traceback is to import a module, read tb_frame and open source files.
  void OnFormatting() const {
    Raised handled;
    api_.handled_exception(&handled.type, &handled.value, &handled.traceback);
    if (IsTraceback(handled.traceback)) {
      // A traceback begins with the frame that its exception has reached.
      const uintptr_t catcher = FrameOf(handled.traceback);
      if (FrameRuns(reader_, catcher, kSpawnWrapper)) {
        Report(handled, SpawnIndexOf(reader_, catcher));
      } else if (FrameRuns(reader_, catcher, kProcessBootstrap)) {
        Report(handled, std::nullopt);
      }
    }
    for (const Object held : {handled.type, handled.value, handled.traceback}) {
      if (held != 0) api_.decref(held);
    }
  }

 private:
  bool IsTraceback(Object object) const { return reader_.TypeOf(object) == api_.traceback_type; }

  uintptr_t FrameOf(Object traceback) const {
    const Object frame = reader_.Reference(traceback + kTracebackFrame);
    const int inner = reader_.layout().frame_object_frame;
    return inner == PythonLayout::kAbsent ? frame : reader_.Reference(frame + inner);
  }

  CallStack StackOf(Object traceback) const {
    std::vector<RawFrame> outermost_first;
    for (; IsTraceback(traceback); traceback = reader_.Reference(traceback + kTracebackNext)) {
      const uintptr_t frame = FrameOf(traceback);
      const Object code = reader_.Reference(frame + reader_.layout().frame_code);
      const int offset = reader_.memory().Get<int>(traceback + kTracebackOffset);
      outermost_first.push_back({frame, code, CodeObject(reader_, code).PositionOf(offset)});
    }
    RawStack stack;
    std::for_each(outermost_first.rbegin(), outermost_first.rend(),
                  [&stack](const RawFrame& frame) { stack.Add(frame); });
    return ReadStack(reader_, stack.Finish(), WithValues::kYes);
  }

  // __str__ is the job's code, and may fail or return a subclass.
  std::string Message(Object value) const {
    Raised pending;
    api_.fetch_error(&pending.type, &pending.value, &pending.traceback);
    const Object text = api_.str(value);
    const Object exact = text == 0 ? 0 : api_.exact_str(text);
    api_.restore_error(pending.type, pending.value, pending.traceback);
    std::string message = reader_.Text(exact, kMaxExceptionMessageBytes).value_or("");
    api_.decref(exact);
    api_.decref(text);
    return message;
  }

  void Report(const Raised& raised, std::optional<int64_t> spawn_index) const {
    if (api_.exception_matches(raised.type, *api_.system_exit) != 0) return;
    const pid_t process = getpid();
    if (KernelThreadId() != process || reported_by.exchange(process) == process) return;
    current_callback.load()({TypeName(reader_, raised.value), Message(raised.value),
                             StackOf(raised.traceback), spawn_index});
  }

  ObjectReader reader_;
  const PythonApi& api_;
};

int OnAuditEvent(const char* event, Object arguments, void* watcher_address) {
  const auto& watcher = *static_cast<const Watcher*>(watcher_address);
  const std::string_view name = event;
  try {
    if (name == "sys.excepthook") watcher.OnExceptHook(arguments);
    if (name == "open" || name == "import" || name == "object.__getattr__") watcher.OnFormatting();
  } catch (const std::bad_alloc&) {  // The exception goes unreported.
  }
  return 0;
}

int InstallHook(void* /*unused*/) {
  const PythonApi* api = FindPythonApi();
  if (api == nullptr) return 0;
  static Watcher watcher(*FindPython().python, *api);
  // One of the job's own hooks may refuse.
  if (api->add_audit_hook(OnAuditEvent, &watcher) != 0) api->clear_error();
  return 0;
}

}  // namespace

bool WatchFatalExceptions(FatalExceptionCallback callback) {
  const Python* python = FindPython().python;
  if (python == nullptr || python->is_initialized() == 0) return false;
  current_callback = callback;
  if (hook_requested.exchange(true)) return true;
  return hook_requested = python->add_pending_call(InstallHook, nullptr) == 0;
}

}  // namespace lockstep
