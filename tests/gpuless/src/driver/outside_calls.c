// The driver's public cu* symbols. Each forwards to gpuless_cu*, which is what the rig's own
// libraries call, so only outside callers pass here and meet GPULESS_FAIL and GPULESS_COUNT_CALLS.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fallback.h"

enum { kNotSupported = 801, kUnknownError = 999 };

enum Function {
#define GPULESS_DRIVER_FUNCTION(name, target) kFunction_##name,
#include "driver_functions.inc"
#undef GPULESS_DRIVER_FUNCTION
  kFunctionCount
};

static const char* const kNames[] = {
#define GPULESS_DRIVER_FUNCTION(name, target) #name,
#include "driver_functions.inc"
#undef GPULESS_DRIVER_FUNCTION
};

static int injected_errors[kFunctionCount];
static char* count_file;
static struct { atomic_ulong main_thread, other_threads; } counts[kFunctionCount];
static _Thread_local pid_t cached_thread_id;
static pid_t process_id;

// Without the revision suffix: a switch means every revision of a function.
static size_t base_length(const char* name) { return strcspn(name, "_:,"); }

static bool same_function(const char* a, const char* b) {
  return base_length(a) == base_length(b) && strncmp(a, b, base_length(a)) == 0;
}

// `item` starts with NAME or NAME:CODE.
static void inject(const char* item) {
  const char* rest = item + strcspn(item, ":,");
  const int error = *rest == ':' ? (int)strtol(rest + 1, NULL, 10) : kUnknownError;
  bool found = false;
  for (int function = 0; error > 0 && function < kFunctionCount; ++function) {
    if (!same_function(item, kNames[function])) continue;
    injected_errors[function] = error;
    found = true;
  }
  if (!found) {
    fprintf(stderr, "gpuless: ignoring %.*s in GPULESS_FAIL (expected a cuFunction[:CODE])\n",
            (int)strcspn(item, ","), item);
  }
}

static void start_counting(void) {
  for (int function = 0; function < kFunctionCount; ++function) {
    counts[function].main_thread = 0;
    counts[function].other_threads = 0;
  }
  process_id = getpid();
  cached_thread_id = 0;
}

__attribute__((constructor)) static void read_switches(void) {
  const char* item = getenv("GPULESS_FAIL");
  while (item && *item) {
    inject(item);
    item += strcspn(item, ",");
    item += strspn(item, ",");
  }
  const char* path = getenv("GPULESS_COUNT_CALLS");
  if (!path || !*path) return;
  count_file = strdup(path);
  start_counting();
  pthread_atfork(NULL, NULL, start_counting);
}

__attribute__((destructor)) static void write_counts(void) {
  if (!count_file) return;
  const int file = open(count_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) {
    perror("gpuless: GPULESS_COUNT_CALLS");
    return;
  }
  for (int function = 0; function < kFunctionCount; ++function) {
    const unsigned long on_main = counts[function].main_thread;
    const unsigned long on_others = counts[function].other_threads;
    if (on_main + on_others == 0) continue;
    // One write per line, so that processes can share the file.
    dprintf(file, "%s main=%lu other=%lu pid=%d\n", kNames[function], on_main, on_others,
            process_id);
  }
  close(file);
}

static void count_call(enum Function function) {
  if (!cached_thread_id) cached_thread_id = gettid();
  ++*(cached_thread_id == process_id ? &counts[function].main_thread
                                     : &counts[function].other_threads);
}

// Every implemented function takes at most eleven integers or pointers. On x86-64 and AArch64,
// passing on that many words serves them all, whatever their declared types.
#define PARAMETERS                                                                           \
  uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
      uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k

#define GPULESS_DRIVER_FUNCTION(name, target)                                        \
  __attribute__((weak)) int gpuless_##target(PARAMETERS);                            \
  int name(PARAMETERS) {                                                             \
    if (count_file) count_call(kFunction_##name);                                    \
    if (injected_errors[kFunction_##name]) return injected_errors[kFunction_##name]; \
    if (gpuless_##target) return gpuless_##target(a, b, c, d, e, f, g, h, i, j, k);  \
    GPULESS_WARN_UNSUPPORTED(#name);                                                 \
    return kNotSupported;                                                            \
  }
#include "driver_functions.inc"
#undef GPULESS_DRIVER_FUNCTION

void* find_public_function(const char* name) {
  static void* const kAddresses[] = {
#define GPULESS_DRIVER_FUNCTION(name, target) (void*)(name),
#include "driver_functions.inc"
  };
  for (int function = 0; function < kFunctionCount; ++function) {
    if (strcmp(name, kNames[function]) == 0) return kAddresses[function];
  }
  return NULL;
}
