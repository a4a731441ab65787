// Pieces of mangled names. "S3_" and the like refer back to earlier pieces by number, so the same
// type is spelt differently where it comes later. `nm -D libtorch_cpu.so` has the whole names.
#pragma once

#define LOCKSTEP_GLOO "_ZN4c10d16ProcessGroupGloo"
#define LOCKSTEP_CLASSIC_NCCL "_ZN4c10d16ProcessGroupNCCL"
#define LOCKSTEP_NCCL2 "_ZN4c10d5nccl216ProcessGroupNCCL"

#define LOCKSTEP_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define LOCKSTEP_OLD_STRING "Ss"
#define LOCKSTEP_MILLISECONDS "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
#define LOCKSTEP_POINTER(type, c10, again) \
  "N3c1013intrusive_ptrI" type "N" c10 "6detail34intrusive_target_default_null_typeI" again "EEEE"
#define LOCKSTEP_STORE_POINTER(c10, again) LOCKSTEP_POINTER("NS_5StoreE", c10, again)
