// A program built with GCC's AddressSanitizer refuses to start behind any preload, lest that hide
// the allocator from it. The shim defines no allocator, so it waives the check.
#include "interpose/runtime/export.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
LOCKSTEP_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }
