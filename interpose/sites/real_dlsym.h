#pragma once

namespace lockstep {

// The C library's dlsym. The shim interposes that name, so it defines this for its own lookups.
void* RealDlsym(void* handle, const char* name);

}  // namespace lockstep
