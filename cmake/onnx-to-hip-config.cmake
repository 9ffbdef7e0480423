# Defines onnx-to-hip::runtime, and a target for each tool, such as onnx-to-hip::onnx-to-hip.
include(${CMAKE_CURRENT_LIST_DIR}/onnx-to-hip-targets.cmake)
