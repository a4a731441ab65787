# Compiles each folder of the targets as one unit. Protobuf's and the standard library's headers
# take most of a file's time, in the compiler and in clang-tidy. So a name that is private to a file
# must still be unique in its folder.
function(compile_together)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(target IN LISTS ARGN)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      if(NOT source MATCHES "\\.pb\\.cc$")
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      endif()
    endforeach()
  endforeach()
endfunction()
