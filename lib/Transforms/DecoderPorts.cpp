// Exporters agree on the names of a decoder's inputs and outputs.
#include "onnx-to-hip/Conversion/Decoders.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

bool isKeptCache(Value input) {
  return llvm::any_of(input.getUsers(), [&](Operation *user) {
    return llvm::is_contained(llvm::make_first_range(hip::carriedTensors(user)), input);
  });
}

std::string findObstacleIn(Value input, bool isPaged) {
  std::string name = tensorName(input);
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (name != "input_ids" && name != "position_ids" && (isPaged || name != "attention_mask"))
    return isPaged || isKeptCache(input) ? "" : "a decoder cannot feed its input '" + name + "'";
  int64_t rank = isPaged ? 1 : 2;
  rank += type && name == "position_ids" && type.getRank() == rank + 1 && !type.isDynamicDim(0);
  if (type && llvm::is_contained({RT_TYPE_INT32, RT_TYPE_INT64}, runtimeTypeOf(input)) &&
      type.getRank() == rank && type.isDynamicDim(rank - 1))
    return "";
  return "its input '" + name + "' is no integer " + (isPaged ? "[tokens]" : "[batch, length]") +
         " of any length";
}

} // namespace

Value inputNamed(func::FuncOp function, StringRef name) {
  for (Value input : function.getArguments())
    if (tensorName(input) == name) return input;
  return nullptr;
}

Value outputNamed(func::FuncOp function, StringRef name) {
  for (auto [index, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    if (portName(function.getResultAttr(index, kTensorNameAttr), "output", index) == name)
      return output;
  return nullptr;
}

bool resemblesDecoder(func::FuncOp function) {
  return function.getBody().hasOneBlock() && isa<func::ReturnOp>(function.front().back()) &&
         llvm::any_of(function.getOps(),
                      llvm::IsaPred<hip::AttentionOp, hip::ConvolutionOp, hip::RecurrenceOp>) &&
         (inputNamed(function, "input_ids") || inputNamed(function, "inputs_embeds"));
}

bool isPagedExport(func::FuncOp function) {
  return llvm::any_of(function.getOps<hip::AttentionOp>(),
                      [](hip::AttentionOp op) { return bool(op.getStarts()); });
}

std::string findObstacleToGenerating(func::FuncOp function) {
  bool isPaged = isPagedExport(function);
  if (!inputNamed(function, "input_ids")) return "it has no input 'input_ids'";
  if (!isPaged && !inputNamed(function, "attention_mask"))
    return "it has no input 'attention_mask'";
  for (Value input : function.getArguments())
    if (std::string obstacle = findObstacleIn(input, isPaged); !obstacle.empty()) return obstacle;
  if (llvm::none_of(function.getArguments(), isKeptCache)) return "it has no KV cache";
  Value logits = outputNamed(function, "logits");
  auto type = logits ? dyn_cast<RankedTensorType>(logits.getType()) : nullptr;
  if (!type || type.getRank() != (isPaged ? 2 : 3) || !type.getElementType().isFloat())
    return std::string("it has no float output 'logits' of ") +
           (isPaged ? "[tokens, vocabulary]" : "[batch, length, vocabulary]");
  // Only its step function can run such an export.
  auto reason = function->getAttrOfType<StringAttr>(kUnpackedAttr);
  return isPaged && reason ? reason.str() : "";
}

} // namespace onnx_to_hip
