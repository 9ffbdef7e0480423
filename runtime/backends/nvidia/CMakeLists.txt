find_package(CUDAToolkit 12.8 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT nvidia_targets)
  message(NOTICE "Skipping the nvidia back end: it needs CUDA 12.8 or later, and a target")
  return()
endif()

list(TRANSFORM nvidia_targets REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1"
  OUTPUT_VARIABLE flags)
if(ONNX_TO_HIP_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()

add_gpu_backend(nvidia nvidia_driver.c)
add_kernels(nvidia all ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -fatbin ${flags})
target_link_libraries(runtime-nvidia PRIVATE CUDA::cudart_static)
