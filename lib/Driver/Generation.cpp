#include "Generation.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

bool isFeed(StringRef name) {
  return name == "input_ids" || name == "attention_mask" || name == "position_ids";
}

bool isKeptCache(Value input) {
  return llvm::any_of(input.getUsers(), [&](Operation *user) {
    return llvm::is_contained(llvm::make_first_range(hip::carriedTensors(user)), input);
  });
}

std::string findObstacleIn(Value input) {
  std::string name = tensorName(input);
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (!isFeed(name))
    return isKeptCache(input) ? "" : "a decoder cannot feed its input '" + name + "'";
  bool hasStreams = type && name == "position_ids" && type.getRank() == 3 && !type.isDynamicDim(0);
  if (type && llvm::is_contained({RT_TYPE_INT32, RT_TYPE_INT64}, runtimeTypeOf(input)) &&
      type.getRank() == 2 + hasStreams && type.isDynamicDim(1 + hasStreams))
    return "";
  return "its input '" + name + "' is no integer [batch, length] of any length";
}

} // namespace

std::string findObstacleToGenerating(func::FuncOp function) {
  if (function.isExternal()) return "";
  auto hasInput = [&](StringRef name) {
    return llvm::any_of(function.getArguments(),
                        [&](Value input) { return tensorName(input) == name; });
  };
  if (llvm::none_of(function.getOps(),
                    llvm::IsaPred<hip::AttentionOp, hip::ConvolutionOp, hip::RecurrenceOp>) ||
      !(hasInput("input_ids") || hasInput("inputs_embeds")))
    return "";
  for (StringRef name : {"input_ids", "attention_mask"})
    if (!hasInput(name)) return "it has no input '" + name.str() + "'";
  for (Value input : function.getArguments())
    if (std::string obstacle = findObstacleIn(input); !obstacle.empty()) return obstacle;
  if (llvm::none_of(function.getArguments(), isKeptCache)) return "it has no KV cache";
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (portName(function.getResultAttr(index, kTensorNameAttr), "output", index) == "logits" &&
        tensor && tensor.getRank() == 3 && tensor.getElementType().isFloat())
      return "";
  }
  return "it has no float output 'logits' of [batch, length, vocabulary]";
}

} // namespace onnx_to_hip
