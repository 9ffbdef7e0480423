add_custom_target(fuzzers)

# Makes the target fuzz-NAME, and with it fuzz/fuzz-NAME in the build folder.
function(add_fuzzer name)
  add_executable(fuzz-${name} ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

if(ONNX_TO_HIP_COMPILER AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/import/CMakeLists.txt)
  add_subdirectory(import)
endif()
