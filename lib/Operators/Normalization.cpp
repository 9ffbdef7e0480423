// The layer norms and RMS norms, with and without a skip connection.
#include "BlockLowering.h"

#include "onnx-to-hip/model.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// The gain must have the shape of the input's axes from `axis` on, give or take leading ones.
void checkGain(Inference &check, const Operand &input, int64_t axis, const Operand &gain) {
  check.staticShape(gain);
  if (check.failed() || !gain.value) return;
  ArrayRef<int64_t> shape = gain.shape().drop_while([](int64_t size) { return size == 1; });
  int64_t first = input.rank() - static_cast<int64_t>(shape.size());
  Shape expected(input.shape().drop_front(axis));
  if (first < axis) return check.shape(gain, {expected});
  for (int64_t at = axis; at < input.rank(); ++at) {
    int64_t size = at < first ? 1 : shape[at - first];
    if (ShapedType::isStatic(input.shape()[at]) && input.shape()[at] != size)
      check.shape(gain, {expected});
    check.dimension(input, at, size);
  }
}

template <typename Op>
Results inferNorm(Inference &check, Op op, StringRef gainName, Value shiftValue) {
  Operand input = check.required("X", op.getX(), kFloatTypes);
  Operand gain = check.required(gainName, op.getScale(), kFloatTypes);
  Operand shift = check.optionalLike("B", shiftValue, gain);
  check.notNegative("epsilon", op.getEpsilon());
  if (check.failed()) return failure();
  int64_t axis = check.axis("axis", op.getAxis(), input.rank());
  checkGain(check, input, axis, gain);
  checkGain(check, input, axis, shift);
  // The schemas of the RMS norms give the result the gain's type.
  const Operand &typed = std::is_same_v<Op, LayerNormalizationOp> ? input : gain;
  return only({typed.element(), check.sizes.shape(input.value)});
}

/// The skip's first axis may be 1, or be left out.
void checkSkip(Inference &check, const Operand &skip, ArrayRef<Size> shape) {
  auto rank = static_cast<int64_t>(shape.size());
  check.rank(skip, rank - 1, rank);
  if (check.failed()) return;
  int64_t omitted = rank - skip.rank();
  if (!omitted)
    check.equal("dimension 0 of " + describe(skip),
                check.sizes.replace(check.sizes.dimension(skip.value, 0), 1, shape[0]), shape[0]);
  for (int64_t axis = 1; axis < rank; ++axis) check.dimension(skip, axis - omitted, shape[axis]);
}

template <typename Op>
Results inferSkipNorm(Inference &check, Op op, Value shiftValue) {
  Operand input = check.required("input", op.getInput(), kFloatTypes);
  Operand skip = check.requiredLike("skip", op.getSkip(), input);
  Operand gain = check.required("gamma", op.getGamma(), kFloatTypes);
  Operand shift = check.optionalLike("beta", shiftValue, gain);
  Operand bias = check.optionalLike("bias", op.getBias(), input);
  check.notNegative("epsilon", op.getEpsilon());
  check.rank(input, 2, RT_MAX_RANK);
  if (check.failed()) return failure();
  for (const Operand &vector : {gain, shift, bias})
    checkGain(check, input, input.rank() - 1, vector);
  Result result{input.element(), check.sizes.shape(input.value)};
  checkSkip(check, skip, result.shape);
  return SmallVector<Result, 1>{result, {}, {}, result};
}

template <typename Op>
void lowerNorm(BlockLowering &block, Op op, Value shift = nullptr, bool centered = false) {
  SizeList shape = block.shape(op.getX());
  Value rows = block.split(shape, op.getAxis())[0], gain = op.getScale(), result = op.getY();
  auto normalize = [&](Value input, Value output) -> Value {
    return block
        .call<hip::NormOp>({{"rows", rows},
                            {"input", input},
                            {"gain", gain},
                            {"shift", shift},
                            {"output", output},
                            {"width", shapedType(gain).getNumElements()},
                            {"epsilon", op.getEpsilon()},
                            {"centered", centered}})
        ->getResult(0);
  };
  Type element = shapedType(result).getElementType(), wide = block.builder.getF32Type();
  if (element == shapedType(op.getX()).getElementType()) return void(normalize(op.getX(), result));
  // rt_op_norm keeps its input's type. float32 loses nothing of either.
  Size count = block.product(shape);
  Value input = block.castFlat(op.getX(), count, wide);
  block.view(result, block.castFlat(normalize(input, block.scratch(wide, count)), count, element));
}

template <typename Op>
void lowerSkipNorm(BlockLowering &block, Op op, Value shift = nullptr, bool centered = false) {
  Value sum = op.getInputSkipBiasSum();
  block.call<hip::NormOp>({{"rows", block.countRows(op.getInput())},
                           {"skip_rows", block.countRows(op.getSkip())},
                           {"input", op.getInput()},
                           {"skip", op.getSkip()},
                           {"bias", op.getBias()},
                           {"gain", op.getGamma()},
                           {"shift", shift},
                           {"output", op.getOutput()},
                           {"sum", sum.use_empty() ? Value() : sum},
                           {"width", shapedType(op.getGamma()).getNumElements()},
                           {"epsilon", op.getEpsilon()},
                           {"centered", centered}});
}

} // namespace

Results LayerNormalizationOp::infer(Inference &check) {
  return inferNorm(check, *this, "Scale", getB());
}

Results RMSNormalizationOp::infer(Inference &check) {
  return inferNorm(check, *this, "scale", nullptr);
}

Results SimplifiedLayerNormalizationOp::infer(Inference &check) {
  return inferNorm(check, *this, "scale", nullptr);
}

Results SkipLayerNormalizationOp::infer(Inference &check) {
  return inferSkipNorm(check, *this, getBeta());
}

Results SkipSimplifiedLayerNormalizationOp::infer(Inference &check) {
  return inferSkipNorm(check, *this, nullptr);
}

void LayerNormalizationOp::lower(BlockLowering &block) {
  lowerNorm(block, *this, getB(), /*centered=*/true);
}
void RMSNormalizationOp::lower(BlockLowering &block) { lowerNorm(block, *this); }
void SimplifiedLayerNormalizationOp::lower(BlockLowering &block) { lowerNorm(block, *this); }

void SkipLayerNormalizationOp::lower(BlockLowering &block) {
  lowerSkipNorm(block, *this, getBeta(), /*centered=*/true);
}

void SkipSimplifiedLayerNormalizationOp::lower(BlockLowering &block) {
  lowerSkipNorm(block, *this);
}

} // namespace onnx_to_hip::onnx
