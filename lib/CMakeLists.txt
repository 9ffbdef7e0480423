add_library(compiler-ir STATIC
  Conversion/HipToLLVM/HipToLLVM.cpp
  Conversion/HipToLLVM/Patterns.cpp
  Conversion/HipToLLVM/ProgramBuilder.cpp
  Conversion/HipToLLVM/ProgramTables.cpp
  Conversion/OnnxToHip/DecoderMask.cpp
  Conversion/OnnxToHip/OnnxToHip.cpp
  Conversion/OnnxToHip/Operators.cpp
  Conversion/RegisterDialects.cpp
  Dialect/Checker.cpp
  Dialect/Hip/Bufferization.cpp
  Dialect/Hip/HipOps.cpp
  Dialect/Hip/PlanMemory.cpp
  Dialect/Limits.cpp
  Dialect/Onnx/Arithmetic.cpp
  Dialect/Onnx/Attention.cpp
  Dialect/Onnx/Indexing.cpp
  Dialect/Onnx/Inference.cpp
  Dialect/Onnx/MatMulNBits.cpp
  Dialect/Onnx/Normalization.cpp
  Dialect/Onnx/OnnxOps.cpp
  Dialect/Onnx/QMoE.cpp
  Dialect/Onnx/QMoEWeights.cpp
  Dialect/OperatorChecks.cpp
  Dialect/Tensors.cpp)
target_link_libraries(compiler-ir PUBLIC compiler-headers PRIVATE runtime-headers)

add_library(compiler-import STATIC
  Import/Cut.cpp
  Import/DeclaredPorts.cpp
  Import/Import.cpp
  Import/Importer.cpp
  Import/LoneQMoE.cpp
  Import/OnnxMlir.cpp
  Import/TensorReader.cpp
  Import/WireFormat.cpp)
target_link_libraries(compiler-import PUBLIC compiler-ir PRIVATE onnx_proto runtime-headers)

add_library(compiler-driver STATIC
  Driver/CodeEvidence.cpp
  Driver/Compile.cpp
  Driver/DataFiles.cpp
  Driver/Diagnostics.cpp
  Driver/Generation.cpp
  Driver/Inspect.cpp
  Driver/LayerText.cpp
  Driver/MlirText.cpp
  Driver/ModelFile.cpp
  Driver/NameRanges.cpp
  Driver/NativeCode.cpp
  Driver/Output.cpp
  Driver/Process.cpp
  Driver/Summary.cpp
  Driver/WeightsLayout.cpp)
target_compile_definitions(compiler-driver PRIVATE
  ONNX_TO_HIP_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}"
  ONNX_TO_HIP_RUNTIME_SONAME="$<TARGET_SONAME_FILE_NAME:runtime>")
target_link_libraries(compiler-driver PUBLIC compiler-import PRIVATE runtime-headers layer-tables)

file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h ../include/*.h)
limit_includes(compiler-ir "${files}" "base;tables")
