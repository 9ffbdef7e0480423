#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_CONVERTONNXTOHIP
#include "onnx-to-hip/Passes.h.inc"

namespace {

/// The name of an input or a constant. Any other tensor is called after the node that computes it.
std::string tensorName(Value tensor) {
  Operation *producer = tensor.getDefiningOp();
  if (auto constant = dyn_cast_if_present<hip::ConstantOp>(producer))
    return constant.getTensorName().str();
  if (producer) return "the output of " + nodeName(producer).str();
  auto argument = cast<BlockArgument>(tensor);
  auto function = dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  bool isInput = function && argument.getOwner()->isEntryBlock();
  return portName(isInput ? function.getArgAttr(index, kTensorNameAttr) : nullptr, "input", index);
}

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

struct LowerConstant final : OpConversionPattern<onnx::ConstantOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(onnx::ConstantOp op, OpAdaptor,
                                ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<hip::ConstantOp>(op, op.getType(), ValueRange(), op->getAttrs());
    return success();
  }
};

struct LowerQMoE final : OpConversionPattern<onnx::QMoEOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(onnx::QMoEOp op, OpAdaptor in,
                                ConversionPatternRewriter &rewriter) const override {
    FailureOr<onnx::ExpertMatrices> matrices = op.inferMatrices();
    if (failed(matrices)) return failure();
    auto [fc1, fc2] = *matrices;

    ShapeBuilder shapes(rewriter, op);
    Value tokens = shapes.countRows("input", in.getInput(), fc1.k), logits = in.getRouterProbs();
    shapes.requireEqual("row count", "router_probs", logits,
                        shapes.countRows("router_probs", logits, fc1.count), tokens);
    Value output = shapes.empty(op.getType(), in.getInput());

    rewriter.replaceOpWithNewOp<hip::QMoEOp>(
        op, op.getType(), tokens, in.getInput(), logits, in.getFc1ExpertsWeights(),
        in.getFc1Scales(), in.getFc1ZeroPoints(), in.getFc1ExpertsBias(), in.getFc2ExpertsWeights(),
        in.getFc2Scales(), in.getFc2ZeroPoints(), in.getFc2ExpertsBias(), output,
        /*experts=*/fc1.count, /*hidden_size=*/fc1.k, /*intermediate_size=*/fc2.k, fc1.bits,
        fc1.blockSize, zeroPointElemSize(in.getFc1ZeroPoints()), fc2.blockSize,
        zeroPointElemSize(in.getFc2ZeroPoints()), op.getK(), op.getNormalizeRoutingWeights() == 1,
        op.getSwigluFusion() == 2 ? hip::Activation::SwigluHalves
                                  : hip::Activation::SwigluInterleaved,
        op.getActivationAlpha(), op.getActivationBeta(), op.getSwigluLimit());
    return success();
  }
};

struct LowerMatMulNBits final : OpConversionPattern<onnx::MatMulNBitsOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(onnx::MatMulNBitsOp op, OpAdaptor in,
                                ConversionPatternRewriter &rewriter) const override {
    QuantizedMatrix matrix = op.getMatrix();
    ShapeBuilder shapes(rewriter, op);
    Value rows = shapes.countRows("A", in.getA(), matrix.k);
    Value output = shapes.empty(op.getType(), in.getA());
    rewriter.replaceOpWithNewOp<hip::MatMulNBitsOp>(
        op, op.getType(), rows, in.getA(), in.getB(), in.getScales(), in.getZeroPoints(),
        in.getBias(), output, matrix.n, matrix.k, matrix.bits, matrix.blockSize,
        zeroPointElemSize(in.getZeroPoints()));
    return success();
  }
};

/// Early gpt-oss exports leave swiglu_fusion out in every layer, so one warning stands for all.
void warnOfUnstatedFusion(ModuleOp module) {
  SmallVector<onnx::QMoEOp> nodes;
  module.walk([&](onnx::QMoEOp op) {
    if (op.getSwigluFusion() == 0) nodes.push_back(op);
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
    patterns.add<LowerConstant, LowerMatMulNBits, LowerQMoE>(&getContext());
    if (failed(applyPartialConversion(module, target, std::move(patterns))))
      return signalPassFailure();

    module->removeAttr(onnx::kWeightsLayoutAttr);
    // Folded shape arithmetic leaves its operands behind.
    module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<arith::ConstantOp, tensor::DimOp>(op) && op->use_empty()) op->erase();
    });
  }
};

} // namespace
} // namespace onnx_to_hip
