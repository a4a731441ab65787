find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)

# Only NVIDIA's headers are used.
if(SKBUILD)
  # Python knows where the build's requirements are. A search could find the job's older NCCL first.
  execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import nvidia.cu13, nvidia.nccl
print(*(package.__path__[0] + "/include" for package in (nvidia.nccl, nvidia.cu13)), sep=";", end="")
]] OUTPUT_VARIABLE LOCKSTEP_NVIDIA_INCLUDE COMMAND_ERROR_IS_FATAL ANY)
else()
  # scripts/setup gathers those of NVIDIA's PyPI packages in one folder.
  find_path(LOCKSTEP_NVIDIA_INCLUDE nccl.h
    HINTS ENV LOCKSTEP_NVIDIA_INCLUDE ${PROJECT_SOURCE_DIR}/build/nvidia-include
    PATHS $ENV{CUDA_HOME}/include /usr/local/cuda/include
    DOC "A folder with nccl.h and the CUDA headers")
  # It also starts the build while they are still being downloaded.
  if(NOT LOCKSTEP_NVIDIA_INCLUDE_PENDING AND
      NOT (EXISTS ${LOCKSTEP_NVIDIA_INCLUDE}/nccl.h AND EXISTS ${LOCKSTEP_NVIDIA_INCLUDE}/cuda.h))
    message(FATAL_ERROR "nccl.h and cuda.h were not found. Run scripts/setup, or set "
      "LOCKSTEP_NVIDIA_INCLUDE to a folder that holds both.")
  endif()
endif()
add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE ${LOCKSTEP_NVIDIA_INCLUDE})
