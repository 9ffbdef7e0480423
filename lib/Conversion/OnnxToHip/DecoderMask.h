#ifndef ONNX_TO_HIP_LIB_CONVERSION_ONNXTOHIP_DECODERMASK_H
#define ONNX_TO_HIP_LIB_CONVERSION_ONNXTOHIP_DECODERMASK_H

#include "mlir/IR/Block.h"

namespace onnx_to_hip {

/// In a lowered block, gives each mask whose sums become seqlens_k to the first attention that
/// takes them, which then checks it.
void haveMasksChecked(mlir::Block &block);

/// Clears `keeps_cache` in a lowered block whose results a decoder's wider mask would change.
void withdrawCachesIfMaskWidthMatters(mlir::Block &block);

} // namespace onnx_to_hip

#endif
