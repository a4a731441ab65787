add_subdirectory(glibc)
add_subdirectory(sites)

add_library(lockstep_ring STATIC ring/event_cursor.cc ring/note_queue.cc ring/notes.cc)

add_library(lockstep_shim SHARED
  cuda/driver.cc cuda/faults.cc cuda/hooks.cc cuda/markers.cc cuda/stream_order.cc
  guard/glossary.cc guard/link.cc guard/member.cc guard/ticket.cc
  sender/data_flow.cc sender/python_source.cc  # For the guard's packed keys.
  lookup/dlsym.cc
  nccl/all_to_all.cc nccl/communicator.cc nccl/creation.cc nccl/cuda_calls.cc nccl/following.cc
  nccl/graphs.cc nccl/hooks.cc nccl/launch.cc nccl/library.cc nccl/lifetime.cc nccl/registry.cc
  nccl/stream_numbers.cc nccl/guarding.cc nccl/guard_errors.cc
  runtime/current_test.cc
  runtime/unseen.cc torch/symmetric_memory_hooks.cc
  runtime/arming.cc runtime/asan_hook.cc runtime/background.cc runtime/call.cc runtime/detach.cc
  runtime/group.cc runtime/identity.cc runtime/libraries.cc runtime/origin.cc
  runtime/original_by_caller.cc runtime/poller.cc runtime/process_hooks.cc runtime/sender_launch.cc
  runtime/session.cc runtime/stack_watch.cc runtime/system.cc runtime/thread.cc
  runtime/work_sampler.cc
  torch/autograd_hooks.cc torch/gloo.cc torch/gloo_hooks.cc torch/layout.cc torch/nccl_backend.cc
  torch/nccl_call.cc torch/nccl_hooks.cc torch/request.cc torch/membership.cc torch/stores.cc
  torch/gloo_guard.cc)
target_link_libraries(lockstep_shim PRIVATE
  lockstep_ring lockstep_sites lockstep_old_glibc nvidia_headers)
# A shared libstdc++ could displace the job's own. A static libgcc would abort when one of the
# job's exceptions crosses a hook.
target_link_options(lockstep_shim PRIVATE -static-libstdc++ -shared-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections
  LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(lockstep_shim PROPERTIES
  OUTPUT_NAME lockstep
  SKIP_BUILD_RPATH ON  # It must never load the stand-ins in glibc/.
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lockstep_ring lockstep_shim PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
# A call finds the caches cold, so each jump and each page of code costs tens of nanoseconds. That is
# also why the functions on its path are marked hot, which puts them side by side.
target_compile_options(lockstep_shim PRIVATE -fno-plt)
target_compile_options(lockstep_sites PRIVATE -fno-plt)
# These run before a sanitizer is ready, or where it cannot follow.
set_source_files_properties(runtime/asan_hook.cc runtime/detach.cc lookup/dlsym.cc PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=all)
# A job may pass NCCL any number as a type or a reduction.
set_source_files_properties(nccl/hooks.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=enum)

add_library(lockstep_sending STATIC
  sender/call_kinds.cc sender/collector_link.cc sender/doorbell.cc
  sender/host_disks.cc sender/host_gpus.cc sender/host_links.cc sender/host_resources.cc
  sender/host_threads.cc sender/host_watch.cc sender/kernel_files.cc
  sender/open_calls.cc
  sender/rank_process.cc sender/ring_reader.cc sender/samples.cc sender/sender.cc
  sender/stacks.cc sender/stream_progress.cc sender/trace_file.cc sender/translator.cc
  sender/warnings.cc)
target_link_libraries(lockstep_sending PUBLIC lockstep_proto lockstep_ring lockstep_symbolizer)
target_link_libraries(lockstep_sending PRIVATE ${CMAKE_DL_LIBS})

# Apart, since `lockstep attach` uses these too, and the sender's other names are the collector's.
add_library(lockstep_outlines STATIC
  sender/data_flow.cc sender/outlines.cc sender/python_source.cc sender/unawaited_use.cc)
target_link_libraries(lockstep_outlines PUBLIC lockstep_proto lockstep_symbolizer)
target_link_libraries(lockstep_sending PUBLIC lockstep_outlines)
compile_together(lockstep_outlines)
add_subdirectory(attach)

add_executable(lockstep-sender sender/main.cc)
target_link_libraries(lockstep-sender PRIVATE lockstep_sending)
add_dependencies(lockstep_shim lockstep-sender)

compile_together(lockstep_shim lockstep_ring lockstep_sending)
