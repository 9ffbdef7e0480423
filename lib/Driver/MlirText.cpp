#include "onnx-to-hip/Driver/MlirText.h"

#include "llvm/Support/JSON.h"

llvm::Expected<llvm::StringRef> onnx_to_hip::mlirText(llvm::StringRef bytes) {
  bytes.consume_front("\xEF\xBB\xBF");
  if (size_t offset = 0; !llvm::json::isUTF8(bytes, &offset))
    return llvm::createStringError("the file has another encoding from byte " +
                                   llvm::Twine(offset) + " on; expected UTF-8");
  return bytes;
}
