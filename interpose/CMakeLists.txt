add_subdirectory(sites)
