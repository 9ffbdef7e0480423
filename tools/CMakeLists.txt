add_subdirectory(hip-run)
add_subdirectory(hip-bench)
# Python cannot load code that needs a sanitizer's runtime.
if(NOT ONNX_TO_HIP_SANITIZE)
  add_subdirectory(python)
endif()
if(TARGET runtime-amd)
  add_subdirectory(amd)
endif()
