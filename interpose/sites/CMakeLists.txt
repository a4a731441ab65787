# Linked into the shim, so it needs neither Python nor libunwind at link time.
add_library(lockstep_sites STATIC
  call_site.cc
  calling_thread.cc
  code_lifetime.cc
  code_object.cc
  fatal_exception.cc
  frame_rule.cc
  frame_search.cc
  gil_pause.cc
  handled_exception.cc
  job_title.cc
  line_table.cc
  loop_scan.cc
  memory.cc
  native_paths.cc
  native_stack.cc
  object_labels.cc
  own_frames.cc
  plain_values.cc
  python_api.cc
  python_dicts.cc
  python_objects.cc
  python_runtime.cc
  quick_stack.cc
  sampler.cc
  secrets.cc
  shared_variables.cc
  site_table.cc
  source_paths.cc
  stack_description.cc
  thread_activity.cc)
target_link_libraries(lockstep_sites PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(lockstep_symbolizer STATIC
  debug_frames.cc
  elf_module.cc
  module_map.cc
  slice_unwinder.cc
  source_reader.cc
  symbolizer.cc)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
target_link_libraries(lockstep_symbolizer PRIVATE PkgConfig::dw PkgConfig::elf)

set_target_properties(lockstep_sites lockstep_symbolizer PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

compile_together(lockstep_sites lockstep_symbolizer)
