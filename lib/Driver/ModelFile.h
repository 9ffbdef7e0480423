// Reads a model in any of its forms.
#ifndef ONNX_TO_HIP_LIB_DRIVER_MODELFILE_H
#define ONNX_TO_HIP_LIB_DRIVER_MODELFILE_H

#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/Compile.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace onnx_to_hip {

/// The module is not verified yet. Null after an error. MLIR in our own dialects gives no outline.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(mlir::MLIRContext &context,
                                            const CompileOptions &options,
                                            std::set<std::filesystem::path> &dataFiles,
                                            Outline *outline = nullptr);

inline llvm::LogicalResult runPass(mlir::ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
  mlir::PassManager passes(module.getContext());
  passes.addPass(std::move(pass));
  return passes.run(module);
}

inline llvm::LogicalResult lowerToHip(mlir::ModuleOp module) {
  return llvm::failure(failed(runPass(module, createConvertOnnxToHip())) ||
                       failed(runPass(module, createMakeStep())) ||
                       failed(runPass(module, createFuse())));
}

} // namespace onnx_to_hip

#endif
