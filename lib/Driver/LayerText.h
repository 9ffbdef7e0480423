// Says what a quantized layer holds, and which GPU kernels it gets.
#ifndef ONNX_TO_HIP_LIB_DRIVER_LAYERTEXT_H
#define ONNX_TO_HIP_LIB_DRIVER_LAYERTEXT_H

#include "onnx-to-hip/Dialect/Hip/HipOps.h"

namespace onnx_to_hip {

/// What the description cannot take from the op, which has to be definite.
struct Doubts {
  bool ofType = false, ofOrder = false;
};

/// Lines that name no node or tensor, so that equal layers get equal ones.
std::vector<std::string> describeLayer(hip::QMoEOp op, Doubts doubts);
std::vector<std::string> describeLayer(hip::MatMulNBitsOp op);

/// Like "1,234,567 bytes".
std::string bytesText(uint64_t bytes);

} // namespace onnx_to_hip

#endif
