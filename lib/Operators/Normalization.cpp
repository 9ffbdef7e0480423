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

/// Whether a gain passes checkGain, as far as the types tell. Any other needs broadcasting.
bool hasRowShape(ArrayRef<int64_t> input, int64_t axis, Value gain) {
  if (!gain) return true;
  ArrayRef<int64_t> shape =
      shapedType(gain).getShape().drop_while([](int64_t size) { return size == 1; });
  ArrayRef<int64_t> row = input.drop_front(axis).drop_while([](int64_t size) { return size == 1; });
  return ShapedType::isStaticShape(shape) && llvm::equal(row, shape, [](int64_t own, int64_t size) {
           return ShapedType::isDynamic(own) ? size != 1 : own == size;
         });
}

template <typename Op>
Results inferNorm(Inference &check, Op op, StringRef gainName, Value shiftValue) {
  Operand input = check.required("X", op.getX(), kFloatTypes);
  Operand gain = check.required(gainName, op.getScale(), kFloatTypes);
  Operand shift = check.optionalLike("B", shiftValue, gain);
  check.notNegative("epsilon", op.getEpsilon());
  if (check.failed()) return failure();
  int64_t axis = check.axis("axis", op.getAxis(), input.rank());
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(input.value);
  if (hasRowShape(input.shape(), axis, gain.value) &&
      hasRowShape(input.shape(), axis, shift.value)) {
    checkGain(check, input, axis, gain);
    checkGain(check, input, axis, shift);
  } else {
    for (int64_t at = axis; at < input.rank(); ++at) check.staticSize(input, at);
    for (const Operand &operand : {gain, shift})
      if (operand.value)
        check.stretches(describe(operand), check.sizes.shape(operand.value), shape);
  }
  // The schemas of the RMS norms give the result the gain's type.
  const Operand &typed = std::is_same_v<Op, LayerNormalizationOp> ? input : gain;
  SmallVector<Result, 1> results{{typed.element(), shape}};
  std::fill(shape.begin() + axis, shape.end(), 1);
  if (std::is_same_v<Op, LayerNormalizationOp> && op.getStashType() == RT_TYPE_FLOAT32)
    results.append(2, {Float32Type::get(op.getContext()), shape});
  return results;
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

Value ifUsed(Value result) { return result.use_empty() ? nullptr : result; }

template <typename Op>
void lowerNorm(BlockLowering &block, Op op, Value shift = nullptr,
               SmallVector<Argument> arguments = {}) {
  SizeList shape = block.shape(op.getX());
  ArrayRef<int64_t> declared = shapedType(op.getX()).getShape();
  int64_t axis = (op.getAxis() + shape.size()) % shape.size();
  Value gain = op.getScale(), result = op.getY();
  bool broadcasts = !hasRowShape(declared, axis, gain) || !hasRowShape(declared, axis, shift);
  // rt_op_norm keeps its input's type. float32 loses nothing of either.
  Type element = shapedType(result).getElementType();
  bool widens = broadcasts || element != shapedType(op.getX()).getElementType();
  Type working = widens ? block.builder.getF32Type() : element;
  arguments.append({{"rows", block.split(shape, axis)[0]},
                    {"input", block.cast(op.getX(), working)},
                    {"gain", broadcasts ? nullptr : gain},
                    {"shift", broadcasts ? nullptr : shift},
                    {"output", widens ? block.empty(working, shape) : result},
                    {"width", broadcasts ? llvm::product_of(declared.drop_front(axis))
                                         : shapedType(gain).getNumElements()},
                    {"epsilon", op.getEpsilon()}});
  Value tensor = block.call<hip::NormOp>(arguments)->getResult(0);
  if (broadcasts) tensor = block.map(hip::MapFunction::Mul, {tensor, block.cast(gain, working)});
  if (broadcasts && shift)
    tensor = block.map(hip::MapFunction::Add, {tensor, block.cast(shift, working)});
  if (widens) block.view(result, block.cast(tensor, element));
}

template <typename Op>
void lowerSkipNorm(BlockLowering &block, Op op, Value shift = nullptr, bool centered = false) {
  block.call<hip::NormOp>({{"rows", block.countRows(op.getInput())},
                           {"skip_rows", block.countRows(op.getSkip())},
                           {"input", op.getInput()},
                           {"skip", op.getSkip()},
                           {"bias", op.getBias()},
                           {"gain", op.getGamma()},
                           {"shift", shift},
                           {"output", op.getOutput()},
                           {"sum", ifUsed(op.getInputSkipBiasSum())},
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

Results GatedRMSNormOp::infer(Inference &check) {
  Operand input = check.required("X", getX(), kFloatTypes),
          gain = check.required("scale", getScale(), kFloatTypes);
  Operand gate = check.requiredLike("gate", getGate(), input);
  check.oneOf("activation", getActivation(), {"silu", "swish", "sigmoid"});
  check.notNegative("epsilon", getEpsilon());
  check.rank(input, 1, RT_MAX_RANK);
  check.rank(gain, 1, 1);
  int64_t width = check.staticSize(gain, 0);
  check.inRange("the length of scale", width, 1, INT32_MAX);
  if (check.failed()) return failure();
  Sizes &sizes = check.sizes;
  SizeList shape = sizes.shape(input.value);
  check.equal("the last dimension of " + describe(input) + ", a multiple of scale's,", shape.back(),
              sizes.compute(Step::Mul, sizes.compute(Step::Div, shape.back(), width), width));
  check.dimensions(gate, shape);
  return only({input.element(), shape});
}

void GatedRMSNormOp::lower(BlockLowering &block) {
  int64_t width = shapedType(getScale()).getNumElements();
  block.call<hip::NormOp>(
      {{"rows", block.index(block.compute(Step::Div, block.product(block.shape(getX())), width))},
       {"input", getX()},
       {"gain", getScale()},
       {"gate", getGate()},
       {"output", getY()},
       {"width", width},
       {"epsilon", getEpsilon()},
       {"gates_by_sigmoid", getActivation() == "sigmoid"}});
}

void LayerNormalizationOp::lower(BlockLowering &block) {
  lowerNorm(block, *this, getB(),
            {{"centered", true},
             {"means", ifUsed(getMean())},
             {"inverse_deviations", ifUsed(getInvStdDev())}});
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
