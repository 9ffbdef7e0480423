# The compiler: onnx-to-hip, hip-opt and their lit tests.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Found MLIR ${LLVM_PACKAGE_VERSION}, but need 22: set MLIR_DIR, "
    "or build only the runtime with -DONNX_TO_HIP_COMPILER=OFF")
endif()
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)

add_subdirectory(include)
add_subdirectory(lib)
add_subdirectory(tools/onnx-to-hip)
add_subdirectory(tools/hip-opt)

# Parsing these takes half the time of a typical source file.
target_precompile_headers(compiler-ir PRIVATE
  <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h> <mlir/IR/OpImplementation.h>
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>)
foreach(library compiler-import compiler-driver)
  target_precompile_headers(${library} REUSE_FROM compiler-ir)
endforeach()
if(ONNX_TO_HIP_TESTS)
  enable_testing()
  find_program(ONNX_TO_HIP_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
  add_test(NAME lit COMMAND ${ONNX_TO_HIP_LIT} --succinct --verbose ${PROJECT_SOURCE_DIR}/test/compiler
    --param build=${PROJECT_BINARY_DIR} --param llvm_tools=${LLVM_TOOLS_BINARY_DIR})
endif()
