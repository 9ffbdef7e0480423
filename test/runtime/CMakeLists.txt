add_executable(kernels_test kernels_test.c)
target_link_libraries(kernels_test PRIVATE synthetic-layers)
set_target_properties(kernels_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

add_test(NAME kernels-cpu COMMAND kernels_test cpu)
foreach(backend amd nvidia)
  add_test(NAME kernels-${backend} COMMAND kernels_test ${backend} table)
  set_tests_properties(kernels-${backend} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
