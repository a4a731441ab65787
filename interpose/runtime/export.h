#pragma once

// Marks a hook. exports.map must name it too.
#define LOCKSTEP_EXPORT extern "C" __attribute__((visibility("default")))

// The shim is loaded at start-up, so its thread-locals can be reached without a call.
#define LOCKSTEP_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) constinit thread_local
