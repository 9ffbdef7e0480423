# These stay out of bin/ and lib/, which hold only the product.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
link_libraries(runtime runtime-headers)

add_executable(model-test model_test.c rig.c)
add_test(NAME model COMMAND model-test)

# For the tests in test/python.
add_executable(cpu-name cpu_name.c)
add_library(echo-model MODULE echo_model.c)
set_target_properties(echo-model PROPERTIES PREFIX "")
