add_custom_target(fuzzers)

# Makes the target fuzz-NAME, and with it fuzz/fuzz-NAME in the build folder.
function(add_fuzzer name)
  add_executable(fuzz-${name} ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

add_fuzzer(arguments
  arguments/draw.c arguments/main.c arguments/matrix_calls.c arguments/moving_calls.c
  arguments/op_calls.c arguments/sequence_calls.c)
target_link_libraries(fuzz-arguments PRIVATE runtime runtime-headers)

set(reader convert.c npy.c npy_header.c output_file.c)
list(TRANSFORM reader PREPEND ${PROJECT_SOURCE_DIR}/tools/hip-run/)
add_fuzzer(npy npy/main.c ${reader})
target_include_directories(fuzz-npy PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(fuzz-npy PRIVATE runtime-headers tool-support m)

if(ONNX_TO_HIP_COMPILER)
  add_subdirectory(import)
endif()
