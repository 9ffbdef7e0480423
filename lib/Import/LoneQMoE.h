// Tries the QMoE nodes of a graph that does not import, each by itself.
#ifndef ONNX_TO_HIP_LIB_IMPORT_LONEQMOE_H
#define ONNX_TO_HIP_LIB_IMPORT_LONEQMOE_H

#include "TensorReader.h"

namespace onnx_to_hip {

std::vector<LoneQMoE> importEachQMoE(const GraphIndex &index, TensorReader &tensors, const Cut &cut,
                                     mlir::ModuleOp module);

/// Offers the options that compile the first QMoE alone, after trying them.
void suggestCut(const GraphIndex &index, TensorReader &tensors, const Cut &cut,
                mlir::ModuleOp module);

} // namespace onnx_to_hip

#endif
