# These stay out of bin/ and lib/, which hold only the product.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
link_libraries(runtime runtime-headers)

add_executable(model-test model_test.c rig.c)
add_test(NAME model COMMAND model-test)
add_executable(load-test load_test.c rig.c)
add_test(NAME load COMMAND load-test)

# For the tests in test/python.
add_executable(cpu-name cpu_name.c)
add_library(echo-model MODULE echo_model.c)
add_library(echo-float8-model MODULE echo_model.c)
target_compile_definitions(echo-float8-model PRIVATE ECHO_FLOAT8)
set_target_properties(echo-model echo-float8-model PROPERTIES PREFIX "")
