#include "interpose/sites/python_runtime.h"

#include <dlfcn.h>
#include <elf.h>

#include <atomic>
#include <memory>

#include "interpose/sites/layouts/cpython_3_10.h"
#include "interpose/sites/layouts/cpython_3_11.h"
#include "interpose/sites/layouts/cpython_3_12.h"
#include "interpose/sites/layouts/cpython_3_13.h"
#include "interpose/sites/layouts/cpython_3_14.h"
#include "interpose/sites/layouts/cpython_3_9.h"
#include "interpose/sites/python_objects.h"

namespace lockstep {
namespace {

constexpr const PythonLayout* kLayouts[] = {&kCPython39,  &kCPython310, &kCPython311,
                                            &kCPython312, &kCPython313, &kCPython314};

struct Found {
  Python python{};
  PythonSearch search;
};

bool BindAll(Python& python) {
  return Bind(python.bytes_type, "PyBytes_Type") && Bind(python.cell_type, "PyCell_Type") &&
         Bind(python.code_type, "PyCode_Type") && Bind(python.dict_type, "PyDict_Type") &&
         Bind(python.int_type, "PyLong_Type") && Bind(python.list_type, "PyList_Type") &&
         Bind(python.text_type, "PyUnicode_Type") && Bind(python.tuple_type, "PyTuple_Type") &&
         Bind(python.is_initialized, "Py_IsInitialized") &&
         (Bind(python.is_finalizing, "Py_IsFinalizing") ||
          Bind(python.is_finalizing, "_Py_IsFinalizing")) &&
         Bind(python.this_thread, "PyGILState_GetThisThreadState") &&
         Bind(python.main_interpreter, "PyInterpreterState_Main") &&
         Bind(python.first_thread, "PyInterpreterState_ThreadHead") &&
         Bind(python.dict_next, "PyDict_Next") &&
         Bind(python.add_pending_call, "Py_AddPendingCall");
}

void BindRuntime(Python& python) {
  Dl_info library{};
  void* symbol = nullptr;
  if (Bind(python.runtime, "_PyRuntime") &&
      dladdr1(reinterpret_cast<void*>(python.runtime), &library, &symbol, RTLD_DL_SYMENT) != 0 &&
      symbol != nullptr) {
    python.runtime_bytes = static_cast<const Elf64_Sym*>(symbol)->st_size;
  }
}

// Fills in `python`, or completes the sentence "Python 3.x ..." with what is wrong.
std::string Examine(std::string_view version, Python& python) {
  const PythonLayout* layout = LayoutFor(version);
  if (layout == nullptr) {
    return "is not a version that this lockstep knows (3." + std::to_string(kLayouts[0]->minor) +
           " to 3." + std::to_string(std::end(kLayouts)[-1]->minor) + ")";
  }
  python.layout = *layout;
  if (void* symbol; Bind(symbol, "_Py_DecRefShared")) return "is a free-threaded build";
  if (!BindAll(python)) return "does not export its C API";
  const auto size_of = [](Object type) { return Memory::Direct().Get<int64_t>(type + kTypeSize); };
  if (size_of(python.code_type) != layout->code_size ||
      size_of(python.tuple_type) != layout->tuple_items) {
    return "is built with an unusual object layout";
  }
  BindRuntime(python);
  return {};
}

void Search(Found& found) {
  const char* (*get_version)();
  if (!Bind(get_version, "Py_GetVersion")) return;
  const std::string version = get_version();
  const std::string problem = Examine(version, found.python);
  if (problem.empty()) {
    found.search.python = &found.python;
    return;
  }
  found.search.limitation = "Python " + version.substr(0, version.find(' ')) + " " + problem +
                            ", so calls have no Python lines or labels.";
}

}  // namespace

const PythonLayout* LayoutFor(std::string_view version) {
  version = version.substr(0, version.find_first_of(" +"));
  if (version.find_first_not_of("0123456789.") != std::string_view::npos) return nullptr;
  for (const PythonLayout* layout : kLayouts) {
    if (version.starts_with("3." + std::to_string(layout->minor) + ".")) return layout;
  }
  return nullptr;
}

[[gnu::hot]] const PythonSearch& FindPython() {
  // Threads may race to search. A guarded static would stay locked in the child of a fork.
  static std::atomic<Found*> result = nullptr;
  Found* known = result.load(std::memory_order_acquire);
  if (known != nullptr) [[likely]] {
    return known->search;
  }
  auto found = std::make_unique<Found>();
  Search(*found);
  dlerror();  // A name that we missed is no error of the job's.
  if (result.compare_exchange_strong(known, found.get())) known = found.release();
  return known->search;
}

}  // namespace lockstep
