add_subdirectory(amd)
if(ONNX_TO_HIP_FUZZ)
  add_subdirectory(fuzz)
endif()
add_subdirectory(model)
add_subdirectory(runtime)
add_subdirectory(sim)
add_subdirectory(python) # Last, since it asks which simulated back ends exist.
