#include "LoneQMoE.h"

#include "Importer.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

std::string shellWord(StringRef text) {
  auto isPlain = [](char c) { return llvm::isAlnum(c) || StringRef("%+,-./:@_").contains(c); };
  if (!text.empty() && llvm::all_of(text, isPlain)) return text.str();
  std::string quoted = "'";
  for (char c : text) quoted += c == '\'' ? StringRef("'\\''") : StringRef(&c, 1);
  return quoted + "'";
}

bool isWeight(const GraphIndex &index, StringRef name) {
  auto producer = index.producers.find(name);
  return producer == index.producers.end() ? index.initializers.contains(name)
                                           : isConstant(index.graph.node(producer->second));
}

/// Their positions, in the graph's order.
SmallVector<int> findQMoEs(const GraphIndex &index, const Cut &cut) {
  auto found = llvm::filter_to_vector(
      cut.nodes, [&](int position) { return isQMoE(index.graph.node(position)); });
  llvm::sort(found);
  return found;
}

CutPoints cutAround(const GraphIndex &index, int qmoe) {
  const proto::NodeProto &node = index.graph.node(qmoe);
  CutPoints points{{}, {node.output(0)}};
  // Each costs an import on trial, which refuses any more.
  int inputCount = std::min(node.input_size(), onnx::QMoEOp::getSchema().mostInputs);
  for (const std::string &input :
       llvm::make_range(node.input().begin(), node.input().begin() + inputCount))
    if (!input.empty() && !isWeight(index, input) && !llvm::is_contained(points.inputs, input))
      points.inputs.push_back(input);
  return points;
}

LoneQMoE importAlone(const GraphIndex &index, TensorReader &tensors, int qmoe, ModuleOp module) {
  LoneQMoE layer{cast<NameLoc>(index.locate(module.getContext(), qmoe)).getName().str()};
  ScopedDiagnosticHandler keep(module.getContext(), [&](Diagnostic &diagnostic) {
    auto place = dyn_cast<NameLoc>(diagnostic.getLocation());
    StringRef subject = place ? place.getName().strref() : StringRef(layer.name);
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      layer.error = (subject == layer.name ? "" : subject.str() + ": ") + diagnostic.str();
    // An import's only warning is assumeType's.
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      layer.assumesType |= subject == index.graph.node(qmoe).input(0);
  });
  layer.module = importOnTrial(index, tensors, cutAround(index, qmoe), module);
  return layer;
}

} // namespace

std::vector<LoneQMoE> importEachQMoE(const GraphIndex &index, TensorReader &tensors, const Cut &cut,
                                     ModuleOp module) {
  std::vector<LoneQMoE> layers;
  for (int qmoe : findQMoEs(index, cut))
    layers.push_back(importAlone(index, tensors, qmoe, module));
  return layers;
}

void suggestCut(const GraphIndex &index, TensorReader &tensors, const Cut &cut, ModuleOp module) {
  SmallVector<int> qmoes = findQMoEs(index, cut);
  if (qmoes.empty()) {
    emitRemark(module.getLoc(), "--input and --output compile only a part of the graph");
    return;
  }

  CutPoints points = cutAround(index, qmoes.front());
  std::string line;
  for (const std::string &input : points.inputs) line += "--input " + shellWord(input) + " ";
  line += "--output " + shellWord(points.outputs.front());
  if (auto layout = module->getAttrOfType<StringAttr>(onnx::kWeightsLayoutAttr))
    line += " --weights-layout=" + layout.str();

  ScopedDiagnosticHandler onlyErrors(module.getContext(), [](Diagnostic &diagnostic) {
    return failure(diagnostic.getSeverity() == DiagnosticSeverity::Error ||
                   diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });
  bool compiles = importOnTrial(index, tensors, points, module).get() != nullptr;
  emitRemark(index.locate(module.getContext(), qmoes.front()),
             Twine(compiles ? "" : "once its error above is dealt with, ") +
                 "these options compile this QMoE alone:\n  " + line);
}

} // namespace onnx_to_hip
