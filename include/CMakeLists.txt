list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(. ${CMAKE_CURRENT_BINARY_DIR} ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/onnx-to-hip/Dialect/Onnx
  ${CMAKE_CURRENT_BINARY_DIR}/onnx-to-hip/Dialect/Hip)

set(tables onnx-to-hip/Dialect/Tables.td)
file(GLOB rows ${PROJECT_SOURCE_DIR}/runtime/tables/*.def)
add_custom_command(OUTPUT ${tables} DEPENDS ${tables}.in ${rows} VERBATIM
  COMMAND ${CMAKE_C_COMPILER} -E -P -x c -I${PROJECT_SOURCE_DIR}/runtime
          ${CMAKE_CURRENT_SOURCE_DIR}/${tables}.in -o ${tables})
set(LLVM_TARGET_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${tables})

foreach(dialect Onnx Hip)
  set(stem onnx-to-hip/Dialect/${dialect}/${dialect})
  set(LLVM_TARGET_DEFINITIONS ${stem}Ops.td)
  mlir_tablegen(${stem}Dialect.h.inc -gen-dialect-decls)
  mlir_tablegen(${stem}Dialect.cpp.inc -gen-dialect-defs)
  mlir_tablegen(${stem}Ops.h.inc -gen-op-decls)
  mlir_tablegen(${stem}Ops.cpp.inc -gen-op-defs)
endforeach()

set(LLVM_TARGET_DEFINITIONS onnx-to-hip/Dialect/Onnx/OnnxOps.td)
mlir_tablegen(onnx-to-hip/Dialect/Onnx/OnnxInterfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(onnx-to-hip/Dialect/Onnx/OnnxInterfaces.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS onnx-to-hip/Dialect/Hip/HipOps.td)
mlir_tablegen(onnx-to-hip/Dialect/Hip/HipEnums.h.inc -gen-enum-decls)
mlir_tablegen(onnx-to-hip/Dialect/Hip/HipEnums.cpp.inc -gen-enum-defs)

set(LLVM_TARGET_DEFINITIONS onnx-to-hip/Conversion/Passes.td)
mlir_tablegen(onnx-to-hip/Passes.h.inc -gen-pass-decls -name OnnxToHip)

add_custom_target(compiler-tablegen DEPENDS ${TABLEGEN_OUTPUT})

add_library(compiler-headers INTERFACE)
add_dependencies(compiler-headers compiler-tablegen)
target_include_directories(compiler-headers INTERFACE .)
target_include_directories(compiler-headers SYSTEM INTERFACE
  ${CMAKE_CURRENT_BINARY_DIR} ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
# A compile spends its time inside MLIR and LLVM, so optimizing our code harder only slows the build.
target_compile_options(compiler-headers INTERFACE $<$<CONFIG:Release>:-O1>)
# Component libraries would bring a second, static copy of LLVM.
target_link_libraries(compiler-headers INTERFACE MLIR LLVM)
