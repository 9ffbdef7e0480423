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

/// How a message at run time refers to a tensor.
std::string describe(Value tensor) {
  Operation *producer = tensor.getDefiningOp();
  if (auto constant = dyn_cast_if_present<hip::ConstantOp>(producer))
    return "'" + constant.getTensorName().str() + "'";
  if (producer) return "from " + nodeName(producer).str();
  auto argument = cast<BlockArgument>(tensor);
  StringAttr name;
  auto function = dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  if (function && argument.getOwner()->isEntryBlock())
    name = function.getArgAttrOfType<StringAttr>(argument.getArgNumber(), kTensorNameAttr);
  return "'" + (name ? name.str() : "input" + std::to_string(argument.getArgNumber())) + "'";
}

/// Builds the host's shape arithmetic for one node. Whatever is static folds away.
class ShapeBuilder {
public:
  ShapeBuilder(OpBuilder &builder, Operation *node)
      : builder(builder), node(node), loc(node->getLoc()) {}

  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, loc, value); }

  SmallVector<Value> sizes(Value tensor) {
    return llvm::map_to_vector(llvm::seq(shapedType(tensor).getRank()), [&](int64_t axis) {
      return builder.createOrFold<tensor::DimOp>(loc, tensor, axis);
    });
  }

  Value product(ArrayRef<Value> factors) {
    Value result = constant(1);
    for (Value factor : factors) result = builder.createOrFold<arith::MulIOp>(loc, result, factor);
    return result;
  }

  void requireEqual(StringRef size, StringRef operand, Value tensor, Value found, Value expected) {
    if (isEqualConstantIntOrValue(found, expected)) return;
    std::string what =
        (nodeName(node) + ": the " + size + " of " + operand + " (" + describe(tensor) + ")").str();
    hip::RequireEqualOp::create(builder, loc, found, expected, what);
  }

  Value empty(RankedTensorType type, ArrayRef<Value> sizes) {
    SmallVector<Value> dynamic;
    for (auto [declared, size] : llvm::zip_equal(type.getShape(), sizes))
      if (ShapedType::isDynamic(declared)) dynamic.push_back(size);
    return tensor::EmptyOp::create(builder, loc, type, dynamic);
  }

  struct RowMap {
    Value rows, output;
  };

  /// For a node that turns each row of `k` elements into one of `n`.
  RowMap mapRows(StringRef operand, Value input, int64_t k, int64_t n) {
    SmallVector<Value> shape = sizes(input);
    requireEqual("last dimension", operand, input, shape.pop_back_val(), constant(k));
    Value rows = product(shape);
    shape.push_back(constant(n));
    return {rows, empty(cast<RankedTensorType>(node->getResult(0).getType()), shape)};
  }

private:
  OpBuilder &builder;
  Operation *node;
  Location loc;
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
    auto [tokens, output] = shapes.mapRows("input", in.getInput(), fc1.k, fc2.n);
    Value logits = in.getRouterProbs();
    SmallVector<Value> logitSizes = shapes.sizes(logits);
    shapes.requireEqual("row count", "router_probs", logits, logitSizes[0], tokens);
    shapes.requireEqual("last dimension", "router_probs", logits, logitSizes[1],
                        shapes.constant(fc1.count));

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
    auto [rows, output] = ShapeBuilder(rewriter, op).mapRows("A", in.getA(), matrix.k, matrix.n);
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
