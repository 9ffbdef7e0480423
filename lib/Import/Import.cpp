#include "onnx-to-hip/Import/Import.h"

#include "DeclaredPorts.h"
#include "Importer.h"
#include "LoneQMoE.h"
#include "OnnxMlir.h"
#include "WireFormat.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

LogicalResult importModel(const proto::ModelProto &model, TensorReader &tensors,
                          const CutPoints &points, ModuleOp module, Outline *outline) {
  MLIRContext *context = module.getContext();
  context->loadDialect<func::FuncDialect, onnx::OnnxDialect>();
  GraphIndex index(model);
  FailureOr<Cut> cut = findCut(index, points, module.getLoc());
  if (failed(cut)) return failure();
  bool isSupported = succeeded(checkOperators(index, *cut, context));
  if (!isSupported) suggestCut(index, tensors, *cut, module);
  bool isImported = isSupported && succeeded(importCut(index, tensors, *cut, module));
  if (outline)
    *outline = {
        declaredPorts(index, cut->inputs, context), declaredPorts(index, cut->outputs, context),
        isImported ? std::vector<LoneQMoE>() : importEachQMoE(index, tensors, *cut, module)};
  return success(isImported);
}

} // namespace

LogicalResult importOnnx(StringRef bytes, const std::filesystem::path &modelPath,
                         const CutPoints &points, ModuleOp module,
                         std::set<std::filesystem::path> &dataFiles, Outline *outline) {
  proto::ModelProto model;
  if (failed(parseModel(bytes, model, module.getLoc()))) return failure();
  // The opsets follow the graph, so a file that ends just before them still parses.
  if (model.opset_import().empty())
    return emitError(module.getLoc(),
                     "the model imports no opset, so it may be cut short; expected at least one");
  TensorReader tensors(modelPath);
  tensors.noteDataFiles(model, dataFiles);
  return importModel(model, tensors, points, module, outline);
}

LogicalResult importOnnxMlir(StringRef text, const std::filesystem::path &modelPath,
                             const CutPoints &points, ModuleOp module, Outline *outline) {
  proto::ModelProto model;
  if (failed(translateOnnxMlir(text, *module.getContext(), *model.mutable_graph())))
    return failure();
  TensorReader tensors(modelPath);
  return importModel(model, tensors, points, module, outline);
}

} // namespace onnx_to_hip
