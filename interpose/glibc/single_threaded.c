// libstdc++ skips its atomic operations while this is set. glibc has it only from 2.32, so the shim
// keeps its own, which always gives the safe answer.
__attribute__((visibility("hidden"))) char __libc_single_threaded = 0;
