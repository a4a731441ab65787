#include "interpose/sites/python_api.h"

namespace lockstep {

const PythonApi* FindPythonApi() {
  static PythonApi api;
  static bool bound = false;
  bound =
      bound ||
      (Bind(api.none, "_Py_NoneStruct") && Bind(api.system_exit, "PyExc_SystemExit") &&
       Bind(api.traceback_type, "PyTraceBack_Type") && Bind(api.incref, "Py_IncRef") &&
       Bind(api.decref, "Py_DecRef") && Bind(api.clear_error, "PyErr_Clear") &&
       Bind(api.fetch_error, "PyErr_Fetch") && Bind(api.restore_error, "PyErr_Restore") &&
       Bind(api.handled_exception, "PyErr_GetExcInfo") &&
       Bind(api.exception_matches, "PyErr_GivenExceptionMatches") &&
       Bind(api.add_audit_hook, "PySys_AddAuditHook") &&
       Bind(api.modules, "PyImport_GetModuleDict") && Bind(api.sys_attribute, "PySys_GetObject") &&
       Bind(api.dict_item, "PyDict_GetItemString") && Bind(api.str, "PyObject_Str") &&
       Bind(api.exact_str, "PyUnicode_FromObject") && Bind(api.new_function, "PyCFunction_NewEx") &&
       Bind(api.call_method, "PyObject_CallMethod"));
  return bound ? &api : nullptr;
}

}  // namespace lockstep
