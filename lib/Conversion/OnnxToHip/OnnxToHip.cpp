#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_CONVERTONNXTOHIP
#include "onnx-to-hip/Passes.h.inc"

namespace {

/// Builds the host's shape arithmetic for one node. Whatever is static folds away.
class ShapeBuilder {
public:
  ShapeBuilder(OpBuilder &builder, Operation *node)
      : builder(builder), node(node), loc(node->getLoc()) {}

  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, loc, value); }

  Value size(Value tensor, int64_t axis) {
    Value &known = sizes[{tensor, axis}];
    if (!known) known = builder.createOrFold<tensor::DimOp>(loc, tensor, axis);
    return known;
  }

  /// The product of all dimensions but the last, which must be `width`.
  Value countRows(StringRef operand, Value tensor, int64_t width) {
    int64_t last = shapedType(tensor).getRank() - 1;
    requireEqual("last dimension", operand, tensor, size(tensor, last), constant(width));
    Value rows = constant(1);
    for (int64_t axis = 0; axis < last; ++axis)
      rows = builder.createOrFold<arith::MulIOp>(loc, rows, size(tensor, axis));
    return rows;
  }

  void requireEqual(StringRef what, StringRef operand, Value tensor, Value found, Value expected) {
    if (isEqualConstantIntOrValue(found, expected)) return;
    std::string message = (nodeName(node) + ": the " + what + " of " + operand).str();
    if (std::string name = tensorName(tensor); name != operand) message += " (" + name + ")";
    hip::RequireEqualOp::create(builder, loc, found, expected, message);
  }

  /// A destination whose dynamic dimensions are those of `like`.
  Value empty(RankedTensorType type, Value like) {
    SmallVector<Value> dynamic;
    for (int64_t axis = 0; axis < type.getRank(); ++axis)
      if (type.isDynamicDim(axis)) dynamic.push_back(size(like, axis));
    return tensor::EmptyOp::create(builder, loc, type, dynamic);
  }

private:
  OpBuilder &builder;
  Operation *node;
  Location loc;
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
};

/// A constant that the loader rearranges or checks becomes a hip.constant of its own, so that its
/// other users still see the stored bytes. Users that ask for the same thing share one.
class LoadedConstants {
public:
  Value weights(OpBuilder &builder, Value stored, rt_load_kind kind,
                const QuantizedMatrix &matrix) {
    if (kind == RT_LOAD_AS_IS) return stored;
    return variant(builder, stored.getDefiningOp<hip::ConstantOp>(), [&](hip::ConstantOp op) {
      op.setLoad(static_cast<hip::LoadKind>(kind));
      op.setBits(matrix.bits);
      op.setN(matrix.n);
      op.setK(matrix.k);
      op.setPaddedK(matrix.storedColumns());
    });
  }

  Value blockIndices(OpBuilder &builder, Value stored, const QuantizedMatrix &matrix) {
    auto constant = stored ? stored.getDefiningOp<hip::ConstantOp>() : nullptr;
    if (!constant) return stored;
    return variant(builder, constant, [&](hip::ConstantOp op) {
      op.setLoad(hip::LoadKind::BlockIndices);
      op.setK(matrix.k);
      op.setBlocks(matrix.blocks());
    });
  }

private:
  Value variant(OpBuilder &builder, hip::ConstantOp stored,
                function_ref<void(hip::ConstantOp)> describe) {
    OwningOpRef<hip::ConstantOp> copy = stored.clone();
    describe(*copy);
    Value &known = variants[{stored, (*copy)->getAttrDictionary()}];
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(stored);
    if (!known) known = builder.insert(copy.release())->getResult(0);
    return known;
  }

  DenseMap<std::pair<Operation *, Attribute>, Value> variants;
};

template <typename Op>
struct LowerOperator : OpConversionPattern<Op> {
  LowerOperator(MLIRContext *context, LoadedConstants &constants)
      : OpConversionPattern<Op>(context), constants(constants) {}

  LoadedConstants &constants;
};

struct LowerConstant final : OpConversionPattern<onnx::ConstantOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(onnx::ConstantOp op, OpAdaptor,
                                ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<hip::ConstantOp>(op, op.getType(), ValueRange(), op->getAttrs());
    return success();
  }
};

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

struct LowerQMoE final : LowerOperator<onnx::QMoEOp> {
  using LowerOperator::LowerOperator;
  LogicalResult matchAndRewrite(onnx::QMoEOp op, OpAdaptor in,
                                ConversionPatternRewriter &rewriter) const override {
    FailureOr<onnx::ExpertMatrices> matrices = op.inferMatrices();
    if (failed(matrices)) return failure();
    ArrayRef<QuantizedMatrix> fcs = matrices->fcs;
    const QuantizedMatrix &fc1 = fcs[0], &fc2 = fcs[1];

    ShapeBuilder shapes(rewriter, op);
    Value tokens = shapes.countRows("input", in.getInput(), fc1.k);
    auto requireRowForEachToken = [&](StringRef name, Value tensor) {
      shapes.requireEqual("row count", name, tensor, shapes.countRows(name, tensor, fc1.count),
                          tokens);
    };
    requireRowForEachToken("router_probs", in.getRouterProbs());
    if (in.getRouterWeights()) requireRowForEachToken("router_weights", in.getRouterWeights());
    Value output = shapes.empty(op.getType(), in.getInput());

    Value weights[] = {in.getFc1ExpertsWeights(), in.getFc2ExpertsWeights(),
                       in.getFc3ExpertsWeights()};
    for (auto [value, matrix] : llvm::zip(weights, fcs))
      value = constants.weights(rewriter, value, matrices->order.kind, matrix);
    auto global = [&](Value scales) { return fc1.hasGlobalScales() ? scales : Value(); };
    auto forFc3 = [&](int64_t size) {
      return in.getFc3ExpertsWeights() ? rewriter.getI64IntegerAttr(size) : IntegerAttr();
    };
    auto forSwiglu = [&](const APFloat &stated, float otherwise) {
      return op.isSwiglu() ? stated : APFloat(otherwise);
    };

    rewriter.replaceOpWithNewOp<hip::QMoEOp>(
        op, op.getType(), tokens, in.getInput(), in.getRouterProbs(), in.getRouterWeights(),
        weights[0], in.getFc1Scales(), in.getFc1ZeroPoints(), in.getFc1ExpertsBias(),
        global(in.getFc1GlobalScale()), weights[1], in.getFc2Scales(), in.getFc2ZeroPoints(),
        in.getFc2ExpertsBias(), global(in.getFc2GlobalScale()), weights[2], in.getFc3Scales(),
        in.getFc3ZeroPoints(), in.getFc3ExpertsBias(), /*fc3_global_scales=*/Value(), output,
        /*experts=*/fc1.count, /*hidden_size=*/fc1.k, /*intermediate_size=*/fc2.k, fc1.bits,
        codeTypeAttr(rewriter, fc1.codeType), fc1.blockSize,
        zeroPointElemSize(in.getFc1ZeroPoints()), fc2.blockSize,
        zeroPointElemSize(in.getFc2ZeroPoints()), forFc3(fcs.back().blockSize),
        forFc3(zeroPointElemSize(in.getFc3ZeroPoints())), op.getK(),
        op.getNormalizeRoutingWeights() == 1, op.mixesSparsely(), activationOf(op),
        forSwiglu(op.getActivationAlpha(), 1), forSwiglu(op.getActivationBeta(), 0),
        forSwiglu(op.getSwigluLimit(), INFINITY));
    return success();
  }
};

struct LowerMatMulNBits final : LowerOperator<onnx::MatMulNBitsOp> {
  using LowerOperator::LowerOperator;
  LogicalResult matchAndRewrite(onnx::MatMulNBitsOp op, OpAdaptor in,
                                ConversionPatternRewriter &rewriter) const override {
    QuantizedMatrix matrix = op.getMatrix();
    ShapeBuilder shapes(rewriter, op);
    Value rows = shapes.countRows("A", in.getA(), matrix.k);
    Value output = shapes.empty(op.getType(), in.getA());
    Value weights = constants.weights(rewriter, in.getB(), op.getStoredOrder().kind, matrix);
    Value blockIndices = constants.blockIndices(rewriter, in.getGIdx(), matrix);
    rewriter.replaceOpWithNewOp<hip::MatMulNBitsOp>(
        op, op.getType(), rows, in.getA(), weights, in.getScales(), in.getZeroPoints(),
        in.getBias(), blockIndices, output, matrix.n, matrix.k, matrix.bits, matrix.blockSize,
        zeroPointElemSize(in.getZeroPoints()));
    return success();
  }
};

/// Early gpt-oss exports leave swiglu_fusion out in every layer, so one warning stands for all.
void warnOfUnstatedFusion(ModuleOp module) {
  SmallVector<onnx::QMoEOp> nodes;
  module.walk([&](onnx::QMoEOp op) {
    if (op.fusesGateAndUp() && op.getSwigluFusion() == 0) nodes.push_back(op);
  });
  if (nodes.empty()) return;
  InFlightDiagnostic warning = emitWarning(nodes.front().getLoc())
                               << "QMoE: swiglu_fusion is 0 and there is no FC3, so FC1 is read as "
                                  "interleaved (swiglu_fusion 1)";
  if (nodes.size() > 1) warning << "; " << nodes.size() << " nodes are like this";
}

struct ConvertOnnxToHip final : impl::ConvertOnnxToHipBase<ConvertOnnxToHip> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    warnOfUnstatedFusion(module);

    ConversionTarget target(getContext());
    target.addIllegalDialect<onnx::OnnxDialect>();
    target.addLegalDialect<arith::ArithDialect, hip::HipDialect, tensor::TensorDialect>();
    RewritePatternSet patterns(&getContext());
    LoadedConstants constants;
    patterns.add<LowerConstant>(&getContext());
    patterns.add<LowerMatMulNBits, LowerQMoE>(&getContext(), constants);
    if (failed(applyPartialConversion(module, target, std::move(patterns))))
      return signalPassFailure();

    module->removeAttr(onnx::kWeightsLayoutAttr);
    // Folded shape arithmetic leaves its operands behind, and a loaded constant its original.
    module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<arith::ConstantOp, hip::ConstantOp, tensor::DimOp>(op) && op->use_empty())
        op->erase();
    });
  }
};

} // namespace
} // namespace onnx_to_hip
