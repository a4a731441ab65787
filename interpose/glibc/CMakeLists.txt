# Lets a shim that was built on a newer glibc load on 2.28.
#
# glibc 2.34 moved libdl's and libpthread's functions into libc, under new symbol versions. The
# shim is linked against empty stand-ins of those two libraries instead. It then asks for the
# functions without a version, and finds them wherever the host keeps them.
add_library(lockstep_old_glibc OBJECT single_threaded.c)
set_target_properties(lockstep_old_glibc PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(add_glibc_stand_in name soversion)
  list(TRANSFORM ARGN REPLACE ".+" "void \\0(void) {}\n" OUTPUT_VARIABLE definitions)
  string(JOIN "" source ${definitions})
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${source}")
  add_library(glibc_${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  set_target_properties(glibc_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(lockstep_old_glibc INTERFACE glibc_${name})
endfunction()

add_glibc_stand_in(dl 2 dladdr dladdr1 dlerror dlopen dlvsym)
add_glibc_stand_in(pthread 0
  pthread_create pthread_detach pthread_key_create pthread_mutex_trylock pthread_mutexattr_init
  pthread_mutexattr_setpshared pthread_mutexattr_setrobust pthread_once pthread_rwlock_rdlock
  pthread_rwlock_unlock pthread_rwlock_wrlock pthread_setname_np pthread_setspecific
  pthread_sigmask)
