include_directories(support)
if(ONNX_TO_HIP_FUZZ)
  add_subdirectory(fuzz)
endif()
add_subdirectory(runtime/backends)
add_subdirectory(runtime/model)
add_subdirectory(runtime/ops)
add_subdirectory(sim)
add_subdirectory(e2e) # Last, since it asks which simulated back ends exist.
