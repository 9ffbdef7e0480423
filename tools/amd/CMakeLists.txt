# For kernel_figures.py. It stays out of bin/, which holds only the product.
add_executable(list-kernels list_kernels.c $<TARGET_OBJECTS:runtime-amd>)
target_link_libraries(list-kernels PRIVATE runtime-gpu)
set_target_properties(list-kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
