set(ONNX_TO_HIP_AMD_TARGETS gfx1100 gfx1151 gfx1201 gfx90a gfx942 gfx950
  CACHE STRING "AMD GPUs to build kernels for; empty leaves the back end out")

# ROCm's own compiler comes first. Debian's hipcc is too old for most targets, so PATH is not searched.
find_program(ONNX_TO_HIP_AMD_COMPILER hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin
  NO_DEFAULT_PATH DOC "hipcc, or a clang++ that targets AMD GPUs")
find_program(ONNX_TO_HIP_AMD_COMPILER clang++-22)
if(NOT ONNX_TO_HIP_AMD_COMPILER OR NOT ONNX_TO_HIP_AMD_TARGETS)
  message(NOTICE "Skipping the amd back end: it needs ROCm's hipcc or clang++-22, and a target")
  return()
endif()

set(targets ${ONNX_TO_HIP_AMD_TARGETS})
list(TRANSFORM targets PREPEND --offload-arch= OUTPUT_VARIABLE flags)
# Code object version 6 would need ROCm 6.3.
list(APPEND flags -x hip --cuda-device-only -nogpulib -nogpuinc -mcode-object-version=5
  -Wall -Wextra -Wno-unused-command-line-argument)
# With 16-bit registers, clang 22 can drop a float16 load on gfx11.
list(APPEND flags -Xclang -target-feature -Xclang -real-true16)
if(ONNX_TO_HIP_WERROR)
  list(APPEND flags -Werror)
endif()

set(code ${CMAKE_CURRENT_BINARY_DIR}/kernels.hipfb)
compile_kernels(${code} ${ONNX_TO_HIP_AMD_COMPILER} ${flags} -c)
add_gpu_backend(amd driver.c library.c)
embed_kernels(amd ${code})
list(JOIN targets " " spaced_targets)
target_compile_definitions(runtime-amd PRIVATE RT_AMD_TARGETS="${spaced_targets}")
