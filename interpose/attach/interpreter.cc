#include "interpose/attach/interpreter.h"

#include <dlfcn.h>

#include <array>

#include "interpose/sites/code_object.h"
#include "interpose/sites/python_dicts.h"

namespace lockstep {

// The code that is shared with the shim asks for this, but never calls it for another process.
void* RealDlsym(void* handle, const char* name) { return dlsym(handle, name); }

namespace attach {
namespace {

constexpr size_t kRuntimeBytesSearched = 2 << 10;
constexpr size_t kInterpreterBytesSearched = 16 << 10;
constexpr size_t kMaxThreadStates = 4096;
constexpr int kStatePrevious = 0;
constexpr int kStateInterpreter = 16;

constexpr auto kPythonSymbols = std::to_array<std::string_view>(
    {"_PyRuntime", "Py_Version", "Py_Is", "PyCMethod_New", "_Py_DecRefShared", "PyBytes_Type",
     "PyCell_Type", "PyCode_Type", "PyDict_Type", "PyLong_Type", "PyList_Type", "PyUnicode_Type",
     "PyTuple_Type"});

class PythonSymbols {
 public:
  // A program that links to libpython may hold copies of its variables, which are then the real
  // ones.
  explicit PythonSymbols(const Modules& modules)
      : in_program_(modules.Exported("", kPythonSymbols)),
        in_library_(modules.Exported("libpython3.", kPythonSymbols)) {}

  uintptr_t operator[](std::string_view name) const {
    const size_t index = std::ranges::find(kPythonSymbols, name) - kPythonSymbols.begin();
    return in_program_[index] != 0 ? in_program_[index] : in_library_[index];
  }

 private:
  const std::vector<uintptr_t> in_program_;
  const std::vector<uintptr_t> in_library_;
};

// Before 3.11 no variable holds it, but each version added a function.
std::string VersionOf(const PythonSymbols& symbols, Memory memory) {
  if (symbols["Py_Version"] == 0)
    return symbols["Py_Is"] != 0 ? "3.10.x" : symbols["PyCMethod_New"] != 0 ? "3.9.x" : "3.8.x";
  const auto hex = memory.Get<uint32_t>(symbols["Py_Version"]);
  constexpr uint32_t kFinal = 0xf0;
  return "3." + std::to_string(hex >> 16 & 0xff) + ((hex & kFinal) == kFinal ? ".x" : ".pre");
}

}  // namespace

std::unique_ptr<Interpreter> Interpreter::Find(const Modules& modules, Memory memory,
                                               std::string& problem) {
  const PythonSymbols symbols(modules);
  if (symbols["_PyRuntime"] == 0) return nullptr;
  const std::string version = VersionOf(symbols, memory);
  const PythonLayout* layout =
      version.ends_with('x') ? LayoutFor(version.substr(0, version.size() - 1) + "0") : nullptr;
  if (layout == nullptr || symbols["_Py_DecRefShared"] != 0 ||
      memory.Get<int64_t>(symbols["PyCode_Type"] + kTypeSize) != layout->code_size) {
    problem = "Python " + version +
              " is not a build that this lockstep knows, so only native stacks were read";
    return nullptr;
  }
  return std::make_unique<Interpreter>(Python{.layout = *layout,
                                              .bytes_type = symbols["PyBytes_Type"],
                                              .cell_type = symbols["PyCell_Type"],
                                              .code_type = symbols["PyCode_Type"],
                                              .dict_type = symbols["PyDict_Type"],
                                              .int_type = symbols["PyLong_Type"],
                                              .list_type = symbols["PyList_Type"],
                                              .text_type = symbols["PyUnicode_Type"],
                                              .tuple_type = symbols["PyTuple_Type"],
                                              .runtime = symbols["_PyRuntime"]},
                                       memory);
}

Interpreter::Interpreter(const Python& python, Memory memory)
    : python_(python), reader_(python_, memory) {
  for (size_t at = 0; at < kRuntimeBytesSearched && interpreter_ == 0; at += sizeof(uintptr_t)) {
    const uintptr_t candidate = memory.Get(python_.runtime + at);
    if (candidate != 0 && !ThreadsOf(candidate).empty()) interpreter_ = candidate;
  }
  for (size_t at = 0; at < kInterpreterBytesSearched && interpreter_ != 0 && modules_ == 0;
       at += sizeof(Object)) {
    const Object candidate = memory.Get(interpreter_ + at);
    if (reader_.TypeOf(candidate) == python_.dict_type &&
        DictItem(reader_, candidate, "__main__") != 0 && DictItem(reader_, candidate, "sys") != 0) {
      modules_ = candidate;
    }
  }
}

std::vector<InterpreterThread> Interpreter::ThreadsOf(uintptr_t interpreter) const {
  const Memory memory = reader_.memory();
  const PythonLayout& layout = python_.layout;
  const auto is_state = [&](uintptr_t state) {
    return state != 0 && memory.Get(state + kStateInterpreter) == interpreter;
  };
  std::vector<InterpreterThread> threads;
  for (size_t at = 0; at < kInterpreterBytesSearched && threads.empty(); at += sizeof(uintptr_t)) {
    uintptr_t state = memory.Get(interpreter + at);
    if (!is_state(state) || memory.Get(state + kStatePrevious) != 0) continue;
    for (size_t i = 0; i < kMaxThreadStates && is_state(state); ++i) {
      bool is_running = false;
      WalkFrames(reader_, TopFrame(reader_, state), [&](const RawFrame& frame) {
        is_running = CodeObject(reader_, frame.code).IsValid();
        return !is_running;
      });
      if (is_running) threads.push_back({state, memory.Get(state + layout.thread_handle)});
      state = memory.Get(state + layout.thread_next);
    }
  }
  std::reverse(threads.begin(), threads.end());
  return threads;
}

std::vector<InterpreterThread> Interpreter::Threads() const {
  return interpreter_ == 0 ? std::vector<InterpreterThread>() : ThreadsOf(interpreter_);
}

Object Interpreter::Global(std::string_view module, std::string_view name) const {
  return Attribute(reader_, DictItem(reader_, modules_, module), name);
}

Object Interpreter::Local(FunctionName function, std::string_view name) const {
  for (const InterpreterThread& thread : Threads()) {
    if (const uintptr_t frame = FindFrame(reader_, TopFrame(reader_, thread.state), function))
      return LocalOf(reader_, frame, name);
  }
  return 0;
}

std::optional<uint32_t> Interpreter::Count(Object object) const {
  const int64_t number = reader_.Int(object).value_or(-1);
  return number >= 0 && number <= INT32_MAX ? std::optional<uint32_t>(number) : std::nullopt;
}

Variables Interpreter::Environment() const {
  Variables variables;
  for (const auto& [name, value] :
       DictItems(reader_, Attribute(reader_, Global("os", "environ"), "_data"))) {
    variables.emplace(reader_.Bytes(name), reader_.Bytes(value));
  }
  return variables;
}

}  // namespace attach
}  // namespace lockstep
