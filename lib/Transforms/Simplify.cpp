#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace onnx_to_hip {

void rewriteInOrder(Operation *op, RewritePatternSet patterns) {
  // IR that has not settled yet is still right.
  (void)applyPatternsGreedily(op, std::move(patterns),
                              GreedyRewriteConfig().setUseTopDownTraversal());
}

void simplify(Operation *op) {
  IRRewriter rewriter(op->getContext());
  // The second round merges what the first one's folds have made equal.
  for (int round = 0; round < 2; ++round) {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, op);
    RewritePatternSet patterns(op->getContext());
    hip::RequireEqualOp::getCanonicalizationPatterns(patterns, op->getContext());
    rewriteInOrder(op, std::move(patterns));
  }
  // Calls that shared an empty tensor could share memory, even a cache that is updated in place.
  op->walk([&](DestinationStyleOpInterface call) {
    for (OpOperand &output : call.getDpsInitsMutable())
      if (auto empty = output.get().getDefiningOp<tensor::EmptyOp>()) {
        output.set(OpBuilder(call).clone(*empty)->getResult(0));
        if (empty.use_empty()) empty.erase();
      }
  });
}

} // namespace onnx_to_hip
