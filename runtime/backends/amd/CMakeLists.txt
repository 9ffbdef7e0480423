set(ONNX_TO_HIP_AMD_COMPILER ""
  CACHE STRING "hipcc or clang++ for the AMD kernels; empty chooses ROCm's hipcc or clang++-22")

if(NOT amd_targets)
  message(NOTICE "Skipping the amd back end: there is no GPU to build it for")
  return()
endif()

set(candidates ${ONNX_TO_HIP_AMD_COMPILER})
if(NOT candidates)
  # Debian's hipcc is too old for most targets, so PATH is not searched for one.
  find_program(rocm_hipcc hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin
    NO_DEFAULT_PATH NO_CACHE)
  find_program(clang clang++-22 NO_CACHE)
  set(candidates ${rocm_hipcc} ${clang})
  list(FILTER candidates EXCLUDE REGEX "-NOTFOUND$")
endif()

# The first of those that build the most targets.
include(${CMAKE_CURRENT_SOURCE_DIR}/Probe.cmake)
set(most 0)
foreach(candidate IN LISTS candidates)
  probe_amd_compiler(${candidate} "${amd_targets}" known line)
  list(LENGTH known count)
  if(count GREATER most)
    set(most ${count})
    set(compiler ${candidate})
    set(targets ${known})
    set(command ${line})
  endif()
endforeach()
if(most EQUAL 0 AND ONNX_TO_HIP_AMD_COMPILER)
  message(FATAL_ERROR "ONNX_TO_HIP_AMD_COMPILER is ${ONNX_TO_HIP_AMD_COMPILER}, "
    "which builds none of ${amd_targets}")
elseif(most EQUAL 0)
  message(NOTICE "Skipping the amd back end: it needs ROCm's hipcc or clang++-22, "
    "recent enough for one of ${amd_targets}")
  return()
endif()
foreach(target IN LISTS amd_targets)
  if(NOT target IN_LIST targets)
    message(NOTICE "Skipping AMD target ${target}: ${compiler} cannot build it")
  endif()
endforeach()
list(JOIN targets " " spaced_targets)
message(STATUS "AMD kernels: ${spaced_targets}, by ${compiler}")

# RDNA2's tiles are so many dot products that a loop over them passes the usual limit.
list(APPEND command -Wall -Wextra -mllvm -pragma-unroll-threshold=200000)
if(ONNX_TO_HIP_WERROR)
  list(APPEND command -Werror)
endif()

add_gpu_backend(amd amd_driver.c chips.c library.c)
add_kernels(amd "${targets}" ${command} --offload-arch=<TARGET> -c)
