// What the attention operators share.
#ifndef ONNX_TO_HIP_LIB_OPERATORS_CACHES_H
#define ONNX_TO_HIP_LIB_OPERATORS_CACHES_H

#include "BlockLowering.h"
#include "Producers.h"

#include "onnx-to-hip/limits.h"

namespace onnx_to_hip::onnx {

/// Two optional operands that come together.
std::pair<Operand, Operand> operandPair(Inference &check, Operand first, Operand second,
                                        const Operand &query, int64_t rank);

/// Whether a decoder may keep the two in one buffer.
bool isCache(BlockLowering &block, mlir::Value past, mlir::Value present);

// GroupQueryAttention and PagedAttention give the following the same names.

template <typename Op>
void checkGroupedAttributes(Inference &check, Op op) {
  check.inRange("num_heads", op.getNumHeads(), 1, RT_MAX_HEADS);
  check.inRange("kv_num_heads", op.getKvNumHeads(), 1, op.getNumHeads());
  if (check.failed()) return;
  check.multipleOf("num_heads", op.getNumHeads(), op.getKvNumHeads(), "that is kv_num_heads");
  if (op.getLocalWindowSize() != -1 && op.getLocalWindowSize() < 1)
    check.report("local_window_size is " + llvm::Twine(op.getLocalWindowSize()),
                 "-1, or 1 or more");
  check.oneOf("do_rotary", op.getDoRotary(), {0, 1});
  check.oneOf("rotary_interleaved", op.getRotaryInterleaved(), {0, 1});
  check.notNegative("scale", op.getScale());
  check.notNegative("softcap", op.getSoftcap());
}

/// Our own rewrites may give queries and keys an epsilon each.
template <typename Op>
llvm::APFloat normEpsilon(Op op, llvm::StringRef own) {
  auto stated = op->template getAttrOfType<mlir::FloatAttr>(own);
  return stated ? stated.getValue() : op.getQkNormEpsilon().value_or(llvm::APFloat(1e-6F));
}

/// The sinks, the rotary tables and the norms.
template <typename Op>
void checkHeadInputs(Inference &check, Op op, const Operand &query, int64_t headSize) {
  check.dimensions(check.optionalLike("head_sink", op.getHeadSink(), query), {op.getNumHeads()});
  Operand queryGain{"q_norm_weight", op.getQNormWeight()},
      keyGain{"k_norm_weight", op.getKNormWeight()};
  for (const Operand &gain : {queryGain, keyGain}) {
    check.type(gain, kFloatTypes);
    check.shape(gain, {Shape{headSize}});
  }
  if (queryGain.value) check.sameType(keyGain, queryGain);
  check.notNegative("the epsilon of q_norm_weight", normEpsilon(op, "q_norm_epsilon"));
  check.notNegative("the epsilon of k_norm_weight", normEpsilon(op, "k_norm_epsilon"));
  if (!op.getDoRotary()) return;
  auto [cosines, sines] = operandPair(check, {"cos_cache", op.getCosCache()},
                                      {"sin_cache", op.getSinCache()}, query, 2);
  check.present(cosines);
  if (check.failed()) return;
  if (mlir::ShapedType::isDynamic(cosines.shape().back())) return check.staticShape(cosines);
  check.inRange("the last dimension of cos_cache", cosines.shape().back(), 1, headSize / 2);
  check.dimensions(sines, check.sizes.shape(cosines.value));
}

template <typename Op>
llvm::SmallVector<Argument> groupedArguments(BlockLowering &block, Op op, int64_t headSize) {
  int64_t kvWidth = op.getKvNumHeads() * headSize;
  mlir::Value packed = packedSource({op.getQuery(), op.getKey(), op.getValue()},
                                    {op.getNumHeads() * headSize, kvWidth, kvWidth});
  llvm::APFloat scale = op.getScale();
  if (scale.isZero()) scale = llvm::APFloat(1 / std::sqrt(static_cast<float>(headSize)));
  llvm::SmallVector<Argument> arguments{{"query", packed ? packed : op.getQuery()},
                                        {"key", packed ? mlir::Value() : op.getKey()},
                                        {"value", packed ? mlir::Value() : op.getValue()},
                                        {"sinks", op.getHeadSink()},
                                        {"output", op.getOutput()},
                                        {"heads", op.getNumHeads()},
                                        {"kv_heads", op.getKvNumHeads()},
                                        {"head_size", headSize},
                                        {"window", std::max<int64_t>(op.getLocalWindowSize(), 0)},
                                        {"scale", scale},
                                        {"softcap", op.getSoftcap()}};
  if (op.getDoRotary())
    arguments.append({{"cosines", op.getCosCache()},
                      {"sines", op.getSinCache()},
                      {"rotary_positions", block.index(block.dimension(op.getCosCache(), 0))},
                      {"rotary_width", 2 * shapedType(op.getCosCache()).getDimSize(1)},
                      {"rotary_interleaved", op.getRotaryInterleaved() == 1}});
  if (op.getQNormWeight())
    arguments.append({{"query_gain", op.getQNormWeight()},
                      {"query_epsilon", normEpsilon(op, "q_norm_epsilon")}});
  if (op.getKNormWeight())
    arguments.append(
        {{"key_gain", op.getKNormWeight()}, {"key_epsilon", normEpsilon(op, "k_norm_epsilon")}});
  return arguments;
}

} // namespace onnx_to_hip::onnx

#endif
