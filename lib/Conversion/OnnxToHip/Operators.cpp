// The calls that each ONNX operator becomes. Its `infer` has already built the checks of sizes.
#include "Lowering.h"

#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

using onnx::Size;
using onnx::SizeList;

hip::Activation activationOf(onnx::QMoEOp op) {
  if (op.fusesGateAndUp())
    return op.getSwigluFusion() == 2 ? hip::Activation::SwigluHalves
                                     : hip::Activation::SwigluInterleaved;
  // The others have the same names in both dialects.
  return hip::symbolizeActivation(op.getActivationType()).value_or(hip::Activation::SwigluFc3);
}

TypeAttr codeTypeAttr(Builder &builder, rt_type type) {
  if (type == RT_TYPE_FLOAT4E2M1) return TypeAttr::get(builder.getType<Float4E2M1FNType>());
  if (type == RT_TYPE_FLOAT8E4M3FN) return TypeAttr::get(builder.getType<Float8E4M3FNType>());
  return nullptr;
}

/// A constant or input that adds one number to each column of `product`, and leaves its shape.
bool isBias(Value bias, Value product) {
  ArrayRef<int64_t> shape = shapedType(bias).getShape(), full = shapedType(product).getShape();
  return (isa<BlockArgument>(bias) || bias.getDefiningOp<onnx::ConstantOp>()) && !shape.empty() &&
         shape.size() <= full.size() && shape.back() == full.back() &&
         llvm::all_of(shape.drop_back(), [](int64_t size) { return size == 1; });
}

class OperatorLowering {
public:
  explicit OperatorLowering(BlockLowering &block) : block(block) {}

  void lower(onnx::QMoEOp op) {
    onnx::ExpertMatrices matrices = *op.inferMatrices();
    ArrayRef<QuantizedMatrix> fcs = matrices.fcs;
    const QuantizedMatrix &fc1 = fcs[0], &fc2 = fcs[1];
    auto in = inputsOf(op);
    Value tokens = countRows(op.getInput()), output = block.destination(op);

    Value weights[] = {in.getFc1ExpertsWeights(), in.getFc2ExpertsWeights(),
                       in.getFc3ExpertsWeights()};
    for (auto [value, matrix] : llvm::zip(weights, fcs))
      value = rearranged(value, matrices.order.kind, matrix);
    auto global = [&](Value scales) { return fc1.hasGlobalScales() ? scales : Value(); };
    auto forFc3 = [&](int64_t size) {
      return in.getFc3ExpertsWeights() ? block.builder.getI64IntegerAttr(size) : IntegerAttr();
    };
    auto forSwiglu = [&](const APFloat &stated, float otherwise) {
      return op.isSwiglu() ? stated : APFloat(otherwise);
    };

    call<hip::QMoEOp>(
        op->getResults(), tokens, in.getInput(), in.getRouterProbs(), in.getRouterWeights(),
        weights[0], in.getFc1Scales(), in.getFc1ZeroPoints(), in.getFc1ExpertsBias(),
        global(in.getFc1GlobalScale()), weights[1], in.getFc2Scales(), in.getFc2ZeroPoints(),
        in.getFc2ExpertsBias(), global(in.getFc2GlobalScale()), weights[2], in.getFc3Scales(),
        in.getFc3ZeroPoints(), in.getFc3ExpertsBias(), /*fc3_global_scales=*/Value(), output,
        /*experts=*/fc1.count, /*hidden_size=*/fc1.k, /*intermediate_size=*/fc2.k, fc1.bits,
        codeTypeAttr(block.builder, fc1.codeType), fc1.blockSize,
        zeroPointElemSize(in.getFc1ZeroPoints()), fc2.blockSize,
        zeroPointElemSize(in.getFc2ZeroPoints()), forFc3(fcs.back().blockSize),
        forFc3(zeroPointElemSize(in.getFc3ZeroPoints())), op.getK(),
        op.getNormalizeRoutingWeights() == 1, op.mixesSparsely(), activationOf(op),
        forSwiglu(op.getActivationAlpha(), 1), forSwiglu(op.getActivationBeta(), 0),
        forSwiglu(op.getSwigluLimit(), INFINITY));
  }

  void lower(onnx::MatMulNBitsOp op) {
    QuantizedMatrix matrix = op.getMatrix();
    auto in = inputsOf(op);
    Value rows = countRows(op.getA()), output = block.destination(op);
    Value weights = rearranged(in.getB(), op.getStoredOrder().kind, matrix);
    Value blockIndices = checkedAtLoad(in.getGIdx(), matrix);
    call<hip::MatMulNBitsOp>(op->getResults(), rows, in.getA(), weights, in.getScales(),
                             in.getZeroPoints(), in.getBias(), blockIndices, output, matrix.n,
                             matrix.k, matrix.bits, matrix.blockSize,
                             zeroPointElemSize(in.getZeroPoints()));
  }

  void lower(onnx::GroupQueryAttentionOp op) {
    auto in = inputsOf(op);
    auto size = [&](Value tensor, int64_t axis) {
      return block.index(tensor ? block.dimension(tensor, axis) : Size(0));
    };
    Value cosines = op.getDoRotary() ? op.getCosCache() : nullptr;
    Value total = op.getTotalSequenceLength();
    int64_t headSize = op.getHeadSize();
    APFloat scale = op.getScale();
    if (scale.isZero()) scale = APFloat(1 / std::sqrt(static_cast<float>(headSize)));
    Value output = block.destination(op.getOutput());
    Value presentKey = block.destination(op.getPresentKey());
    Value presentValue = block.destination(op.getPresentValue());
    call<hip::AttentionOp>(
        op->getResults().take_front(3), size(op.getQuery(), 0), size(op.getQuery(), 1),
        size(op.getPastKey(), 2), cosines ? size(cosines, 0) : Value(), /*mask_rows=*/Value(),
        /*mask_width=*/Value(), in.getQuery(), in.getKey(), in.getValue(), in.getPastKey(),
        in.getPastValue(), in.getSeqlensK(),
        block.contents(total) ? Value() : in.getTotalSequenceLength(), block.onDevice(cosines),
        cosines ? in.getSinCache() : Value(), in.getHeadSink(), /*mask=*/Value(), output,
        presentKey, presentValue, op.getNumHeads(), op.getKvNumHeads(), headSize,
        /*rotary_width=*/cosines ? 2 * shapedType(cosines).getDimSize(1) : 0,
        std::max<int64_t>(op.getLocalWindowSize(), 0), scale, op.getSoftcap(),
        cosines && op.getRotaryInterleaved(), op.getSmoothSoftmax() == 1,
        isCache(op.getPastKey(), op.getPresentKey()) &&
            isCache(op.getPastValue(), op.getPresentValue()));
  }

  void lower(onnx::LayerNormalizationOp op) { norm(op, op.getB(), /*centered=*/true); }
  void lower(onnx::RMSNormalizationOp op) { norm(op, nullptr, /*centered=*/false); }
  void lower(onnx::SimplifiedLayerNormalizationOp op) { norm(op, nullptr, /*centered=*/false); }
  void lower(onnx::SkipLayerNormalizationOp op) { skipNorm(op, op.getBeta(), /*centered=*/true); }
  void lower(onnx::SkipSimplifiedLayerNormalizationOp op) {
    skipNorm(op, nullptr, /*centered=*/false);
  }

  void lower(onnx::AddOp op) {
    if (!foldBias(op, op.getA(), op.getB()) && !foldBias(op, op.getB(), op.getA()))
      map(op, hip::MapFunction::Add);
  }
  void lower(onnx::SubOp op) { map(op, hip::MapFunction::Sub); }
  void lower(onnx::MulOp op) { map(op, hip::MapFunction::Mul); }
  void lower(onnx::GatedAddOp op) { map(op, hip::MapFunction::GatedAdd); }
  void lower(onnx::SigmoidOp op) { map(op, hip::MapFunction::Sigmoid); }

  void lower(onnx::CastOp op) {
    if (op.getType().getElementType() == shapedType(op.getInput()).getElementType())
      return view(op);
    map(op, hip::MapFunction::Cast);
  }

  void lower(onnx::MatMulOp op) {
    auto in = inputsOf(op);
    SizeList left = block.shape(op.getA()), right = block.shape(op.getB());
    size_t batchRank = std::max<size_t>(right.size(), 2) - 2;
    Value batch = product(ArrayRef(left).take_front(batchRank));
    Value rows = product(ArrayRef(left).drop_front(batchRank).drop_back());
    Value n = product(ArrayRef(right).drop_front(batchRank + 1));
    call<hip::DenseOp>(op->getResults(), batch, rows, block.index(right[batchRank]), n, in.getA(),
                       in.getB(), block.destination(op));
  }

  void lower(onnx::SoftmaxOp op) {
    auto [outer, length, inner] = split(block.shape(op.getInput()), op.getAxis());
    Value input = block.onDevice(op.getInput());
    call<hip::AxisOp>(op->getResults(), outer, length, inner, input, block.destination(op),
                      hip::AxisFunction::Softmax);
  }

  /// One call for each run of adjacent axes. Between several, floats are float32.
  void lower(onnx::ReduceSumOp op) {
    SmallVector<bool> summed = op.getSummedAxes(block);
    bool *first = llvm::find(summed, true);
    if (first == summed.end()) return view(op);
    SizeList shape = block.shape(op.getData());
    Value tensor = block.onDevice(op.getData());
    Type element = op.getType().getElementType();
    bool widens = (element.isF16() || element.isBF16()) &&
                  !std::is_sorted(first, summed.end(), std::greater());
    if (widens) tensor = castFlat(tensor, block.product(shape), block.builder.getF32Type());
    for (bool *run = first; run != summed.end();) {
      bool *end = std::find(run, summed.end(), false), *next = std::find(end, summed.end(), true);
      auto [outer, length, inner] = split(shape, run - summed.begin(), end - run);
      std::fill_n(&shape[run - summed.begin()], end - run, 1);
      Value output = next == summed.end() && !widens
                         ? block.destination(op)
                         : block.scratch(shapedType(tensor).getElementType(), block.product(shape));
      tensor = block
                   .create<hip::AxisOp>(output.getType(), outer, length, inner, tensor, output,
                                        hip::AxisFunction::Sum)
                   ->getResult(0);
      run = next;
    }
    if (widens) return view(op, castFlat(tensor, block.product(shape), element));
    block.define(op, tensor);
  }

  void lower(onnx::GatherOp op) { gather(op, block.shape(op.getData()), op.getAxis()); }

  void lower(onnx::GatherBlockQuantizedOp op) {
    ShapedType data = shapedType(op.getData());
    int64_t perElement = op.getCodesPerElement(), width = data.getShape().back() * perElement;
    int64_t blocks = shapedType(op.getScales()).getShape().back();
    SizeList shape = block.shape(op.getData());
    shape.back() = width;
    hip::GatherOp call = gather(op, shape, op.getGatherAxis());
    call.getScalesMutable().assign(block.onDevice(op.getScales()));
    if (op.getZeroPoints()) call.getZeroPointsMutable().assign(block.onDevice(op.getZeroPoints()));
    call.setBits(op.getBits());
    call.setIsSigned(!data.getElementType().isUnsignedInteger());
    call.setDefaultZeroPoint(isNibble(data.getElementType()) ? 0 : 1 << (op.getBits() - 1));
    call.setRowWidth(width);
    call.setBlockSize(op.getBlockSize());
    call.setZpPitch(llvm::divideCeilSigned(blocks, perElement) * perElement);
  }

  void lower(onnx::SqueezeOp op) { view(op); }
  void lower(onnx::UnsqueezeOp op) { view(op); }

  /// Two negative sizes would pass the check of their product.
  void lower(onnx::ReshapeOp op) {
    SizeList shape = block.contents(op.getShape()).value_or(SizeList());
    for (auto [axis, size] : llvm::enumerate(shape)) {
      if (size.known || size.value.getDefiningOp<tensor::DimOp>()) continue;
      Value clamped = block.create<arith::MaxSIOp>(size.value, block.index(0));
      block.create<hip::RequireEqualOp>(size.value, clamped,
                                        (nodeName(op) +
                                         ": a computed size cannot be negative, but element " +
                                         Twine(axis) + " of shape")
                                            .str());
    }
    view(op);
  }

  // These never run on the device.
  void lower(onnx::ConcatOp) {}
  void lower(onnx::ConstantOp) {}
  void lower(onnx::IdentityOp) {}
  void lower(onnx::ShapeOp) {}

private:
  /// The node's operands on the device, by their names.
  template <typename Op>
  typename Op::Adaptor inputsOf(Op op) {
    for (Value operand : op->getOperands()) inputs.push_back(block.onDevice(operand));
    return {inputs, op};
  }

  /// Creates the op that fills these results of the node.
  template <typename Op, typename... Arguments>
  Op call(ValueRange results, Arguments &&...arguments) {
    auto op = block.create<Op>(TypeRange(results), std::forward<Arguments>(arguments)...);
    for (auto [result, tensor] : llvm::zip_equal(results, op->getResults()))
      block.define(result, tensor);
    return op;
  }

  Value product(ArrayRef<Size> sizes) { return block.index(block.product(sizes)); }
  Value countRows(Value tensor) { return product(ArrayRef(block.shape(tensor)).drop_back()); }

  /// The products of the sizes before, in and after a run of axes.
  std::array<Value, 3> split(ArrayRef<Size> shape, int64_t axis, int64_t count = 1) {
    if (axis < 0) axis += static_cast<int64_t>(shape.size());
    return {product(shape.take_front(axis)), product(shape.slice(axis, count)),
            product(shape.drop_front(axis + count))};
  }

  Value rearranged(Value stored, rt_load_kind kind, const QuantizedMatrix &matrix) {
    if (kind == RT_LOAD_AS_IS) return stored;
    return block.loaded(stored.getDefiningOp<hip::ConstantOp>(), [&](hip::ConstantOp op) {
      op.setLoad(static_cast<hip::LoadKind>(kind));
      op.setBits(matrix.bits);
      op.setN(matrix.n);
      op.setK(matrix.k);
      op.setPaddedK(matrix.storedColumns());
    });
  }

  Value checkedAtLoad(Value blockIndices, const QuantizedMatrix &matrix) {
    auto constant = blockIndices ? blockIndices.getDefiningOp<hip::ConstantOp>() : nullptr;
    if (!constant) return blockIndices;
    return block.loaded(constant, [&](hip::ConstantOp op) {
      op.setLoad(hip::LoadKind::BlockIndices);
      op.setK(matrix.k);
      op.setBlocks(matrix.blocks());
    });
  }

  bool isCache(Value past, Value present) {
    return past && isa<BlockArgument>(past) && block.hasOneUse(past) && present.hasOneUse() &&
           present.user_begin()->hasTrait<OpTrait::IsTerminator>();
  }

  bool foldBias(onnx::AddOp add, Value product, Value bias) {
    auto node = product.getDefiningOp<onnx::MatMulNBitsOp>();
    if (!node || node.getBias() || !product.hasOneUse() || !isBias(bias, product)) return false;
    auto call = block.onDevice(product).getDefiningOp<hip::MatMulNBitsOp>();
    Value tensor = block.onDevice(bias);
    if (Operation *constant = tensor.getDefiningOp(); constant && call->isBeforeInBlock(constant))
      constant->moveBefore(call);
    call.getBiasMutable().assign(tensor);
    block.define(add, call->getResult(0));
    return true;
  }

  void view(Operation *node) { view(node->getResult(0), block.onDevice(node->getOperand(0))); }

  void view(Value result, Value source) {
    SmallVector<Value> sizes = block.dynamicSizes(result);
    if (source.getType() != result.getType() || !sizes.empty())
      source = block.create<hip::ViewOp>(result.getType(), source, sizes);
    block.define(result, source);
  }

  void map(Operation *node, hip::MapFunction function) {
    Value result = node->getResult(0);
    SmallVector<Value> sizes;
    for (Value operand : node->getOperands()) {
      inputs.push_back(block.onDevice(operand));
      sizes.append(block.dynamicSizes(operand));
    }
    sizes.append(block.dynamicSizes(result));
    call<hip::MapOp>(result, sizes, inputs, block.destination(result), function);
  }

  Value castFlat(Value tensor, Size count, Type element) {
    if (shapedType(tensor).getElementType() == element) return tensor;
    Value size = block.index(count), output = block.scratch(element, count);
    Value flat =
        block.create<hip::ViewOp>(shapedType(tensor).clone({ShapedType::kDynamic}), tensor, size);
    return block
        .create<hip::MapOp>(output.getType(), ValueRange{size, size}, flat, output,
                            hip::MapFunction::Cast)
        ->getResult(0);
  }

  template <typename Op>
  void norm(Op op, Value shift, bool centered) {
    SizeList shape = block.shape(op.getX());
    Value rows = split(shape, op.getAxis())[0], gain = op.getScale(), result = op.getY();
    auto normalize = [&](Value input, Value output) {
      return block
          .create<hip::NormOp>(output.getType(), rows, /*skip_rows=*/Value(), input,
                               /*skip=*/Value(), /*bias=*/Value(), block.onDevice(gain),
                               block.onDevice(shift), output, /*sum=*/Value(),
                               shapedType(gain).getNumElements(), op.getEpsilon(), centered)
          ->getResult(0);
    };
    Value input = block.onDevice(op.getX());
    Type element = shapedType(result).getElementType(), wide = block.builder.getF32Type();
    if (element == shapedType(input).getElementType())
      return block.define(result, normalize(input, block.destination(result)));

    // rt_op_norm keeps its input's type. float32 loses nothing of either.
    Size count = block.product(shape);
    input = castFlat(input, count, wide);
    view(result, castFlat(normalize(input, block.scratch(wide, count)), count, element));
  }

  template <typename Op>
  void skipNorm(Op op, Value shift, bool centered) {
    auto in = inputsOf(op);
    Value rows = countRows(op.getInput()), skipRows = countRows(op.getSkip());
    SmallVector<Value> results{op.getOutput()};
    Value output = block.destination(op.getOutput()), sum;
    if (!op.getInputSkipBiasSum().use_empty())
      sum = block.destination(results.emplace_back(op.getInputSkipBiasSum()));
    call<hip::NormOp>(results, rows, skipRows, in.getInput(), in.getSkip(), in.getBias(),
                      in.getGamma(), block.onDevice(shift), output, sum,
                      shapedType(in.getGamma()).getNumElements(), op.getEpsilon(), centered);
  }

  template <typename Op>
  hip::GatherOp gather(Op op, ArrayRef<Size> table, int64_t axis) {
    auto in = inputsOf(op);
    auto [outer, length, inner] = split(table, axis);
    Value count = product(block.shape(op.getIndices()));
    return call<hip::GatherOp>(op->getResults(), outer, length, inner, count, in.getData(),
                               in.getIndices(),
                               /*scales=*/Value(), /*zero_points=*/Value(), block.destination(op));
  }

  BlockLowering &block;
  SmallVector<Value> inputs;
};

} // namespace

void lowerOperator(Operation *node, BlockLowering &lowering) {
  TypeSwitch<Operation *>(node)
      .Case<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.cpp.inc"
          >([&](auto op) { OperatorLowering(lowering).lower(op); });
}

} // namespace onnx_to_hip
