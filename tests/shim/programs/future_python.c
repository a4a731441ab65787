// Enough of an interpreter for the shim to ask its version.
const char* Py_GetVersion(void) { return "3.99.0 (main)"; }
