add_executable(onnx-to-hip main.cpp)
target_link_libraries(onnx-to-hip PRIVATE compiler-driver tool-support)
# Compiled models are linked against it.
add_dependencies(onnx-to-hip runtime)
