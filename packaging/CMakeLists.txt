set(LOCKSTEP_BUNDLE_FROM "" CACHE STRING
  "Where the libraries that are installed with lockstep come from (see bundle.py)")

set(share ${PROJECT_BINARY_DIR}/share)
function(add_printed_file path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${share}/${folder})
  add_custom_command(OUTPUT ${share}/${path}
    COMMAND lockstep_command ${ARGN} > ${share}/${path} DEPENDS lockstep_command)
  target_sources(printed_files PRIVATE ${share}/${path})
  install(FILES ${share}/${path} DESTINATION share/${folder})
endfunction()
add_custom_target(printed_files ALL)
add_printed_file(man/man1/lockstep.1 man)
add_printed_file(bash-completion/completions/lockstep completion bash)
add_printed_file(zsh/site-functions/_lockstep completion zsh)

# Not GNUInstallDirs: the command finds the shim in ../lib, and the shim its sender in ../bin.
install(TARGETS lockstep_command lockstep-sender lockstep_shim
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/docs/examples/train.py
  DESTINATION share/doc/lockstep)

if(LOCKSTEP_BUNDLE_FROM)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    python [[${CMAKE_CURRENT_SOURCE_DIR}/bundle.py]] [[${CMAKE_STRIP}]]
    [[${LOCKSTEP_BUNDLE_FROM}]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")")
else()
  # The sender is started without LD_LIBRARY_PATH, so it must know where its libraries are.
  set_target_properties(lockstep_command lockstep-sender PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME lockstep-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
