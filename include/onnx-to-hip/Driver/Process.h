#ifndef ONNX_TO_HIP_DRIVER_PROCESS_H
#define ONNX_TO_HIP_DRIVER_PROCESS_H

namespace onnx_to_hip {

/// Makes a lack of memory and LLVM's fatal errors end in a message and exit code 1, and makes a
/// closed pipe or a file size limit an ordinary write error. The messages start with `subject`,
/// which must last as long as the process.
void failWithoutCrashing(const char *subject);

} // namespace onnx_to_hip

#endif
