// The parts of Python's C API that need the GIL. They are used only where Python calls us.
#pragma once

#include "interpose/sites/python_runtime.h"

namespace lockstep {

struct MethodDefinition {  // PyMethodDef
  const char* name;
  Object (*function)(Object self, Object arguments);
  int flags;
  const char* documentation;
};

struct PythonApi {
  Object none;
  const Object* system_exit;
  Object traceback_type;

  void (*incref)(Object);
  void (*decref)(Object);  // Accepts 0.
  void (*clear_error)();
  void (*fetch_error)(Object* type, Object* value, Object* traceback);
  void (*restore_error)(Object type, Object value, Object traceback);
  void (*handled_exception)(Object* type, Object* value, Object* traceback);
  int (*exception_matches)(Object type, Object base);
  int (*add_audit_hook)(int (*hook)(const char* event, Object arguments, void*), void*);
  Object (*modules)();
  Object (*sys_attribute)(const char* name);
  Object (*dict_item)(Object dict, const char* key);
  Object (*str)(Object);
  Object (*exact_str)(Object);
  Object (*new_function)(MethodDefinition*, Object self, Object module);
  Object (*call_method)(Object, const char* name, const char* format, ...);
};

// Null if a symbol is missing. Call it only with the GIL, which is what guards its first call.
const PythonApi* FindPythonApi();

}  // namespace lockstep
