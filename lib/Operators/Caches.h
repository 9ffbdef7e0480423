// What the two attention operators share.
#ifndef ONNX_TO_HIP_LIB_OPERATORS_CACHES_H
#define ONNX_TO_HIP_LIB_OPERATORS_CACHES_H

#include "BlockLowering.h"

namespace onnx_to_hip::onnx {

/// Two optional operands that come together.
std::pair<Operand, Operand> operandPair(Inference &check, Operand first, Operand second,
                                        const Operand &query, int64_t rank);

/// Whether a decoder may keep the two in one buffer.
bool isCache(BlockLowering &block, mlir::Value past, mlir::Value present);

} // namespace onnx_to_hip::onnx

#endif
