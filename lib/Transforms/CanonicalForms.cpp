// Each pattern takes what an exporter has spelled out into the one node that can do it.
#include "Operators/Producers.h"
#include "onnx-to-hip/limits.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

int64_t lastDimension(Value tensor) {
  return shapedType(tensor).getRank() ? shapedType(tensor).getShape().back() : 0;
}

template <typename Op>
Op replaceWith(PatternRewriter &rewriter, Operation *old, Value input,
               ArrayRef<NamedAttribute> attributes = {}) {
  Operation *op = rewriter.create(old->getLoc(), rewriter.getStringAttr(Op::getOperationName()),
                                  input, old->getResultTypes(), attributes);
  rewriter.replaceOp(old, op);
  return cast<Op>(op);
}

//===--- Heads ------------------------------------------------------------------------------===//

/// A node between two Reshapes, which cut [batch, length, width] into heads of this size and back.
struct OnEachHead {
  Value input;
  Operation *node = nullptr;
};

bool keepsBatch(ReshapeOp op) {
  std::optional<SmallVector<double>> shape = op ? smallValues(op.getShape()) : std::nullopt;
  return shape && !shape->empty() && shape->front() == 0 && !op.getAllowzero();
}

/// Casts to float32 around the node change nothing, as the kernels compute in that.
OnEachHead findOnEachHead(Value result, int64_t headSize) {
  auto joining = producer<ReshapeOp>(result);
  if (!keepsBatch(joining)) return {};
  Value wide = inputOf<CastOp>(joining.getData());
  Value heads = wide && runtimeTypeOf(wide) == RT_TYPE_FLOAT32 ? wide : joining.getData();
  Operation *node = heads.getDefiningOp();
  if (!node || !node->getNumOperands() || node->getResult(0) != heads ||
      lastDimension(heads) != headSize)
    return {};
  auto cutting = producer<ReshapeOp>(heads == wide ? inputOf<CastOp>(node->getOperand(0))
                                                   : node->getOperand(0));
  if (!keepsBatch(cutting) || cutting.getData().getType() != result.getType() ||
      ShapedType::isDynamic(lastDimension(result)))
    return {};
  return {cutting.getData(), node};
}

LogicalResult normalizeHeadsInAttention(GroupQueryAttentionOp op, PatternRewriter &rewriter) {
  for (bool isQuery : {true, false}) {
    Value own = isQuery ? op.getQNormWeight() : op.getKNormWeight(),
          other = isQuery ? op.getKNormWeight() : op.getQNormWeight();
    auto [input, norm] = findOnEachHead(isQuery ? op.getQuery() : op.getKey(), op.getHeadSize());
    if (own || !op.getKey() ||
        !isa_and_present<SimplifiedLayerNormalizationOp, RMSNormalizationOp>(norm))
      continue;
    Value gain = norm->getOperand(1);
    auto axis = norm->getAttrOfType<IntegerAttr>("axis");
    auto epsilon = norm->getAttrOfType<FloatAttr>("epsilon");
    if (!isLastAxis(axis ? axis.getInt() : -1, norm->getOperand(0)) ||
        shapedType(gain).getShape() != ArrayRef(op.getHeadSize()) ||
        (other && other.getType() != gain.getType()))
      continue;
    rewriter.modifyOpInPlace(op, [&, input = input] {
      (isQuery ? op.getQueryMutable() : op.getKeyMutable()).assign(input);
      (isQuery ? op.getQNormWeightMutable() : op.getKNormWeightMutable()).assign(gain);
      op->setAttr(isQuery ? op.getQNormEpsilonAttrName() : op.getKNormEpsilonAttrName(),
                  epsilon ? epsilon : rewriter.getF32FloatAttr(1e-5F));
    });
    return success();
  }
  return failure();
}

//===--- Recurrent layers -------------------------------------------------------------------===//

bool swapsLastTwo(TransposeOp op) { return op && op.getPermutation() == Shape{0, 2, 1}; }

LogicalResult convolveChannelsLast(TransposeOp after, PatternRewriter &rewriter) {
  auto op = producer<CausalConvWithStateOp>(after.getData());
  auto before = op ? producer<TransposeOp>(op.getInput()) : nullptr;
  if (!swapsLastTwo(before) || !swapsLastTwo(after) || op.getChannelsLast() ||
      !op.getOutput().hasOneUse())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.setStateChannelsLast(op.hasStateChannelsLast());
    op.setChannelsLast(1);
    op.getInputMutable().assign(before.getData());
    op.getOutput().setType(after.getType());
  });
  rewriter.replaceOp(after, op.getOutput());
  return success();
}

Value beforeL2Norm(Value tensor, int64_t headSize) {
  auto [input, node] = findOnEachHead(tensor, headSize);
  auto norm = dyn_cast_if_present<LpNormalizationOp>(node);
  return norm && norm.getP() == 2 && isLastAxis(norm.getAxis(), norm.getInput()) ? input : nullptr;
}

LogicalResult normalizeInLinearAttention(LinearAttentionOp op, PatternRewriter &rewriter) {
  int64_t keySize = lastDimension(op.getQuery()) / op.getQNumHeads();
  auto scaling = producer<MulOp>(op.getQuery());
  double factor = scaling ? onlyValue(scaling.getB()).value_or(0) : 1;
  Value query = beforeL2Norm(scaling ? scaling.getA() : op.getQuery(), keySize),
        key = beforeL2Norm(op.getKey(), keySize);
  auto scale = static_cast<float>(
      factor * (op.getScale().isZero() ? 1 / std::sqrt(keySize) : op.getScale().convertToFloat()));
  if (op.getOwnNormalizes() || !query || !key || query.getType() != op.getQuery().getType() ||
      !std::isnormal(scale))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getQueryMutable().assign(query);
    op.getKeyMutable().assign(key);
    op.setScale(APFloat(scale));
    op.setOwnNormalizes(true);
  });
  return success();
}

LogicalResult gateInLinearAttention(LinearAttentionOp op, PatternRewriter &rewriter) {
  auto gate = producer<LinearAttentionGateOp>(op.getDecay());
  if (!gate || op.getOwnDtBias() || lastDimension(gate.getA()) != op.getKvNumHeads())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getDecayMutable().assign(gate.getA());
    op.getOwnDtBiasMutable().assign(gate.getDtBias());
    op.getOwnDecayScaleMutable().assign(gate.getDecayScale());
    if (op.getBeta() != gate.getBeta()) return;
    op.getBetaMutable().assign(gate.getB());
    op.setOwnBetaIsLogit(true);
  });
  return success();
}

//===--- Routers ----------------------------------------------------------------------------===//

/// 1 / (exp(-x) + 1)
LogicalResult findSigmoid(ReciprocalOp op, PatternRewriter &rewriter) {
  auto sum = producer<AddOp>(op.getX());
  Value x =
      sum && onlyValue(sum.getB()) == 1 ? inputOf<NegOp>(inputOf<ExpOp>(sum.getA())) : nullptr;
  if (!x || x.getType() != op.getType()) return failure();
  replaceWith<SigmoidOp>(rewriter, op, x);
  return success();
}

TopKOp largestInEachRow(Value result, unsigned which) {
  auto op = producer<TopKOp>(result, which);
  return op && op.getLargest() && isLastAxis(op.getAxis(), result) ? op : nullptr;
}

/// The weights of the experts that QMoE would choose by the scores.
struct Chosen {
  Value scores, weights, experts;
};

Chosen findChosen(Value gathered, QMoEOp moe) {
  auto gather = producer<GatherElementsOp>(gathered);
  TopKOp top = gather ? largestInEachRow(gather.getIndices(), 1) : nullptr;
  if (!top || !isLastAxis(gather.getAxis(), gathered) || lastDimension(gathered) != moe.getK())
    return {};
  for (Value tensor : {top.getX(), gather.getData()})
    if (!isa<FloatType>(shapedType(tensor).getElementType()) ||
        shapedType(tensor).getShape() != shapedType(moe.getRouterProbs()).getShape())
      return {};
  return {top.getX(), gather.getData(), top.getIndices()};
}

/// LFM2's export chooses by itself, and hands QMoE the logarithms of the chosen sigmoids among
/// very low logits.
LogicalResult routeByScores(QMoEOp op, PatternRewriter &rewriter) {
  auto scatter = producer<ScatterElementsOp>(behind<CastOp>(op.getRouterProbs()));
  if (!scatter || op.getRouterWeights() || !op.getNormalizeRoutingWeights() ||
      op.getUseSparseMixer() || scatter.getReduction() != "none" ||
      !isLastAxis(scatter.getAxis(), scatter))
    return failure();
  auto others = producer<ConstantOfShapeOp>(scatter.getData());
  auto floor = producer<ClipOp>(inputOf<LogOp>(scatter.getUpdates()));
  if (!others || !floor || floor.getMax()) return failure();
  double least = onlyValue(floor.getMin()).value_or(0),
         unchosen = smallValues(others.getValueAttr()).value_or(SmallVector{0.}).front();
  Chosen chosen = findChosen(floor.getInput(), op);
  if (!(least > 0 && least < 1e-20 && unchosen < -1000) || chosen.experts != scatter.getIndices() ||
      !producer<SigmoidOp>(chosen.weights))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getRouterProbsMutable().assign(chosen.scores);
    op.getRouterWeightsMutable().assign(chosen.weights);
  });
  return success();
}

Value scalarLike(PatternRewriter &rewriter, Value tensor, double number) {
  Type element = shapedType(tensor).getElementType();
  auto type = RankedTensorType::get({}, element);
  NamedAttribute attributes[] = {
      {"tensor_name", rewriter.getStringAttr(tensorName(tensor))},
      {"value", DenseElementsAttr::get(type, rewriter.getFloatAttr(element, number))}};
  return ConstantOp::create(rewriter, tensor.getLoc(), type, ValueRange(), attributes);
}

/// output * sum / (sum + epsilon), for the sum that QMoE has divided by. A constant factor stays.
LogicalResult addEpsilonInRouting(MulOp product, PatternRewriter &rewriter) {
  auto op = producer<QMoEOp>(product.getA());
  Value ratio = behind<CastOp, ReshapeOp>(product.getB());
  auto scaling = producer<MulOp>(ratio);
  std::optional<double> factor = scaling ? onlyValue(scaling.getB()) : std::nullopt;
  auto share = producer<DivOp>(factor ? scaling.getA() : ratio);
  if (!op || !share || !op->hasOneUse() || !op.getNormalizeRoutingWeights() ||
      op.getOwnRouterWeightsEpsilon() || lastDimension(product.getB()) != 1 ||
      shapedType(product.getB()).getRank() != op.getType().getRank() ||
      product.getType() != op.getType())
    return failure();
  auto sum = producer<ReduceSumOp>(share.getA());
  auto raised = producer<AddOp>(share.getB());
  if (!sum || !raised || raised.getA() != sum ||
      !isLastAxis(onlyValue(sum.getAxes()), sum.getData()))
    return failure();
  Chosen chosen = findChosen(sum.getData(), op);
  auto epsilon = static_cast<float>(onlyValue(raised.getB()).value_or(-1));
  if (!(epsilon > 0 && std::isfinite(epsilon)) || chosen.scores != op.getRouterProbs() ||
      chosen.weights != op.getRouterWeights())
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.setOwnRouterWeightsEpsilon(APFloat(epsilon)); });
  if (!factor) {
    rewriter.replaceOp(product, op.getOutput());
    return success();
  }
  Value scalar = scalarLike(rewriter, product.getB(), *factor);
  rewriter.modifyOpInPlace(product, [&] { product.getBMutable().assign(scalar); });
  return success();
}

/// A softmax keeps the order of its logits, and QMoE takes one itself.
LogicalResult routeBySoftmax(QMoEOp op, PatternRewriter &rewriter) {
  auto softmax = producer<SoftmaxOp>(behind<ReshapeOp>(op.getRouterWeights()));
  if (!softmax || !isLastAxis(softmax.getAxis(), softmax) || op.getUseSparseMixer() ||
      op.getOwnRouterWeightsEpsilon() || lastDimension(softmax) < 1 ||
      lastDimension(softmax) != lastDimension(op.getRouterProbs()) ||
      behind<ReshapeOp>(op.getRouterProbs()) != behind<ReshapeOp>(softmax.getInput()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getRouterWeightsMutable().clear(); });
  return success();
}

bool hasRowsOf(Value tensor, ArrayRef<int64_t> row) {
  return tensor && shapedType(tensor).getRank() > 0 &&
         shapedType(tensor).getShape().drop_front() == row;
}

/// For [tokens, groups]: whether each group is among the chosen, by OneHot and ReduceMax.
TopKOp findGroupChoice(Value flags, int64_t groups) {
  auto any = producer<ReduceMaxOp>(flags);
  auto hot = any ? producer<OneHotOp>(any.getData()) : nullptr;
  if (!hot || !hasRowsOf(flags, {groups}) || lastDimension(hot) != groups ||
      !isAxis(onlyValue(any.getAxesInput()), 1, hot) || !isLastAxis(hot.getAxis(), hot) ||
      smallValues(hot.getValues()) != SmallVector{0., 1.})
    return nullptr;
  return largestInEachRow(hot.getIndices(), 1);
}

/// DeepSeek's router keeps the groups whose two best scores have the largest sums.
LogicalResult findBestGroups(WhereOp op, PatternRewriter &rewriter) {
  auto isKept = producer<GreaterOp>(op.getCondition());
  auto flags = isKept ? producer<ExpandOp>(inputOf<ReshapeOp>(isKept.getA())) : nullptr;
  if (!flags || flags.getType().getRank() != 3 || onlyValue(isKept.getB()) != 0 ||
      onlyValue(op.getY()) != -INFINITY)
    return failure();
  int64_t groups = flags.getType().getDimSize(1), size = flags.getType().getDimSize(2);
  if (groups < 1 || size < 2 || std::max(groups, size) > RT_MAX_EXPERTS ||
      op.getX().getType() != op.getType() || !hasRowsOf(op, {groups * size}) ||
      !hasRowsOf(flags.getInput(), {groups, 1}))
    return failure();
  TopKOp chosen = findGroupChoice(inputOf<ReshapeOp>(flags.getInput()), groups);
  auto sum = chosen ? producer<ReduceSumOp>(chosen.getX()) : nullptr;
  TopKOp best = sum ? largestInEachRow(sum.getData(), 0) : nullptr;
  if (!best || !isLastAxis(onlyValue(sum.getAxes()), sum.getData()) ||
      !hasRowsOf(best.getValues(), {groups, 2}) || !hasRowsOf(best.getX(), {groups, size}) ||
      inputOf<ReshapeOp>(best.getX()) != op.getX() || lastDimension(chosen.getIndices()) < 0)
    return failure();
  replaceWith<BestGroupsOp>(
      rewriter, op, op.getX(),
      {{"own_groups", rewriter.getI64IntegerAttr(groups)},
       {"own_kept", rewriter.getI64IntegerAttr(lastDimension(chosen.getIndices()))}});
  return success();
}

} // namespace

void populateCanonicalForms(RewritePatternSet &patterns) {
  patterns.add(normalizeHeadsInAttention)
      .add(convolveChannelsLast)
      .add(normalizeInLinearAttention)
      .add(gateInLinearAttention);
  patterns.add(findSigmoid)
      .add(routeByScores)
      .add(addEpsilonInRouting)
      .add(routeBySoftmax)
      .add(findBestGroups);
}

} // namespace onnx_to_hip::onnx
