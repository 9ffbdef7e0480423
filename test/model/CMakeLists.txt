# These stay out of bin/ and lib/, which hold only the product.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
link_libraries(runtime runtime-headers)

add_executable(model-test model_test.c rig.c)
add_test(NAME model COMMAND model-test)
add_executable(load-test load_test.c rig.c)
add_test(NAME load COMMAND load-test)
add_executable(decoder-test decoder_test.c mock_graphs.c rig.c toy_decoder.c)
target_link_libraries(decoder-test m)
target_compile_options(decoder-test PRIVATE -Wno-missing-field-initializers)
foreach(backend cpu amd nvidia)
  add_test(NAME decoder-${backend} COMMAND decoder-test ${backend})
  set_tests_properties(decoder-${backend} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# For the tests in test/python.
add_executable(cpu-name cpu_name.c)
add_library(echo-model MODULE echo_model.c)
add_library(echo-float8-model MODULE echo_model.c)
target_compile_definitions(echo-float8-model PRIVATE ECHO_FLOAT8)
set_target_properties(echo-model echo-float8-model PROPERTIES PREFIX "")
