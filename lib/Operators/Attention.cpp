// ONNX's own Attention.
#include "Caches.h"
#include "Producers.h"

#include "onnx-to-hip/limits.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// Q, K or V: [batch, heads, length, size], or [batch, length, heads * size].
struct Heads {
  Size batch, length;
  int64_t count = 1, size = 1;
};

Heads headsOf(Inference &check, const Operand &operand, StringRef countName, int64_t stated) {
  bool isFlat = operand.rank() == 3;
  int64_t count = isFlat ? stated : check.staticSize(operand, 1),
          last = check.staticSize(operand, operand.rank() - 1);
  check.inRange(countName, count, 1, RT_MAX_HEADS);
  check.oneOf(countName, stated ? stated : count, {count});
  if (check.failed()) return {};
  if (isFlat)
    check.multipleOf("the last dimension of " + operand.name, last, count,
                     "it holds that many heads");
  Heads heads{check.sizes.dimension(operand.value, 0),
              check.sizes.dimension(operand.value, isFlat ? 1 : 2), count,
              isFlat ? last / count : last};
  check.inRange("the head size of " + operand.name, heads.size, 1, RT_MAX_HEAD_SIZE);
  return heads;
}

std::array<Heads, 3> headsOf(Inference &check, AttentionOp op) {
  return {headsOf(check, {"Q", op.getQ()}, "q_num_heads", op.getQNumHeads()),
          headsOf(check, {"K", op.getK()}, "kv_num_heads", op.getKvNumHeads()),
          headsOf(check, {"V", op.getV()}, "kv_num_heads", op.getKvNumHeads())};
}

Value beforeUnsqueeze(Value tensor, int64_t axis) {
  auto op = producer<UnsqueezeOp>(tensor);
  return op && isAxis(onlyValue(op.getAxes()), axis, tensor) ? op.getData() : nullptr;
}

/// A [batch, keys] mask of padding, of which an exporter has made a whole attn_mask.
struct Padding {
  Value mask;
  /// If it made that causal too: the slice of the mask's running sum that ranks the queries.
  SliceOp queries;
};

/// By Expand alone, or as Where(mask and cumsum[queries] >= cumsum[keys], 0, lowest).
Padding findPadding(Value given) {
  Value square = beforeUnsqueeze(given, 1);
  if (!square || shapedType(square).getRank() != 3) return {};
  if (Value row = inputOf<ExpandOp>(square); row && runtimeTypeOf(row) == RT_TYPE_BOOL)
    return {inputOf<CastOp>(beforeUnsqueeze(row, 1)), nullptr};
  auto where = producer<WhereOp>(behind<CastOp>(square));
  if (!where || onlyValue(where.getX()) != 0 || onlyValue(where.getY()).value_or(0) > -65504)
    return {};
  auto both = producer<AndOp>(where.getCondition());
  auto isEarlier = both ? producer<GreaterOrEqualOp>(both.getB()) : nullptr;
  if (!isEarlier) return {};
  Value mask = beforeUnsqueeze(inputOf<CastOp>(both.getA()), 1);
  auto counts = producer<CumSumOp>(beforeUnsqueeze(isEarlier.getB(), 1));
  auto queries = producer<SliceOp>(beforeUnsqueeze(isEarlier.getA(), 2));
  if (!counts || !queries || counts.getX() != mask || queries.getData() != counts ||
      counts.getExclusive() || counts.getReverse() || queries.getSteps() ||
      !isAxis(onlyValue(counts.getAxis()), 1, mask) ||
      !isAxis(onlyValue(queries.getAxes()), 1, mask))
    return {};
  return {mask, queries};
}

/// Gives the call the mask itself, so that nothing grows with the square of the tokens, and a
/// decoder can feed it.
void passPadding(BlockLowering &block, AttentionOp op, const Padding &padding, Size pastLength,
                 SmallVector<Argument> &arguments) {
  Inference check(op, block);
  SizeList shape = block.shape(padding.mask);
  check.dimension({"the mask", padding.mask}, 0, block.dimension(op.getQ(), 0));
  if (SliceOp queries = padding.queries) {
    check.dimension({"the mask", padding.mask}, 1, block.dimension(op.getPresentKey(), 2));
    check.equal("the first query's place in the mask",
                check.hostContents({"starts", queries.getStarts()}).front(), pastLength);
    check.equal("the number of queries in the mask", block.dimension(queries, 1),
                block.dimension(op.getQ(), shapedType(op.getQ()).getRank() - 2));
  }
  Type whole = block.builder.getI32Type(), element = shapedType(padding.mask).getElementType();
  Value counts = block.alongAxis(hip::AxisFunction::Sum, block.split(shape, 1), padding.mask,
                                 block.empty(element, {shape[0]}));
  Value lasts =
      block.map(hip::MapFunction::Sub, {block.cast(counts, whole), block.scalar(whole, 1)});
  arguments.append({{"bias", padding.mask},
                    {"bias_shape", block.indices({shape[0], 1, 1, shape[1]})},
                    {"bias_is_padding", true},
                    {"last_positions", lasts}});
}

} // namespace

Results AttentionOp::infer(Inference &check) {
  Operand q = check.required("Q", getQ(), kFloatTypes), k = check.requiredLike("K", getK(), q),
          v = check.requiredLike("V", getV(), q);
  check.rank(q, 3, 4);
  check.oneOf("is_causal", getIsCausal(), {0, 1});
  check.oneOf("qk_matmul_output_mode", getQkMatmulOutputMode(), {0, 1, 2, 3});
  check.inRange("left_window_size", getLeftWindowSize(), -1, INT64_MAX);
  check.inRange("right_window_size", getRightWindowSize(), -1, INT64_MAX);
  check.notNegative("scale", getScale().value_or(APFloat(1.F)));
  check.notNegative("softcap", getSoftcap());
  auto [pastKey, pastValue] =
      operandPair(check, {"past_key", getPastKey()}, {"past_value", getPastValue()}, q, 4);
  if (check.failed()) return failure();
  operandPair(check, k, v, q, q.rank());
  if (check.failed()) return failure();
  auto [queries, keys, values] = headsOf(check, *this);
  if (check.failed()) return failure();

  Size batch = queries.batch,
       pastLength = pastKey.value ? check.sizes.dimension(pastKey.value, 2) : Size(0);
  check.multipleOf("q_num_heads", queries.count, keys.count, "that is kv_num_heads");
  check.equal("the number of heads of V", values.count, keys.count);
  check.equal("the head size of K", keys.size, queries.size);
  check.equal("the length of V", values.length, keys.length);
  for (const Operand &operand : {k, v}) check.dimension(operand, 0, batch);
  check.dimensions(pastKey, {batch, keys.count, pastLength, keys.size});
  check.dimensions(pastValue, {batch, keys.count, pastLength, values.size});
  Size total = check.sizes.compute(Step::Add, pastLength, keys.length);

  Operand counts{"nonpad_kv_seqlen", getNonpadKvSeqlen()}, mask{"attn_mask", getAttnMask()};
  if (pastKey.value) check.absent(counts, "there is a past");
  check.type(counts, {RT_TYPE_INT64});
  check.dimensions(counts, {batch});
  check.type(mask, {RT_TYPE_BOOL, runtimeTypeOf(q.value)});
  check.rank(mask, 1, 4);
  if (check.failed()) return failure();
  if (mask.value) {
    SizeList shape = check.sizes.shape(mask.value);
    check.stretches(describe(mask), ArrayRef(shape).drop_back(),
                    {batch, queries.count, queries.length});
    check.atMost("the last dimension of " + describe(mask), shape.back(), total);
  }
  SizeList output{batch, queries.count, queries.length, values.size};
  if (q.rank() == 3) output = {batch, queries.length, queries.count * values.size};
  return SmallVector<Result, 1>{{q.element(), output},
                                {q.element(), {batch, keys.count, total, keys.size}},
                                {q.element(), {batch, keys.count, total, values.size}},
                                {q.element(), {batch, queries.count, queries.length, total}}};
}

void AttentionOp::lower(BlockLowering &block) {
  Inference check(*this, block);
  auto [queries, keys, values] = headsOf(check, *this);
  bool isFlat = shapedType(getQ()).getRank() == 3;
  auto swapHeadsAndTokens = [&](Value tensor) {
    return isFlat ? tensor : block.transpose(tensor, {0, 2, 1, 3});
  };
  Size pastLength = getPastKey() ? block.dimension(getPastKey(), 2) : Size(0);
  Padding padding = findPadding(getAttnMask());
  bool isCausal = getIsCausal() || padding.queries;
  // Only then do the mask's sums say where the queries stand.
  bool takesPadding = padding.mask &&
                      llvm::is_contained(kIndexTypes, runtimeTypeOf(padding.mask)) && isCausal &&
                      !getNonpadKvSeqlen() && keys.length.isSurely(queries.length);
  int64_t ahead = getRightWindowSize() < 0
                      ? RT_MAX_SEQUENCE
                      : std::min<int64_t>(getRightWindowSize(), RT_MAX_SEQUENCE);
  Value output = isFlat ? getY()
                        : block.empty(shapedType(getY()).getElementType(),
                                      {queries.batch, queries.length, queries.count, values.size});
  SmallVector<Argument> arguments{
      {"batch", block.index(queries.batch)},
      {"length", block.index(queries.length)},
      {"past_length", block.index(pastLength)},
      {"extra_keys", block.index(block.compute(Step::Sub, keys.length, queries.length))},
      {"query", swapHeadsAndTokens(getQ())},
      {"key", swapHeadsAndTokens(getK())},
      {"value", swapHeadsAndTokens(getV())},
      {"past_key", getPastKey()},
      {"past_value", getPastValue()},
      {"key_counts", getNonpadKvSeqlen()},
      {"output", output},
      {"present_key", getPresentKey()},
      {"present_value", getPresentValue()},
      {"scores", getQkMatmulOutput().use_empty() ? Value() : getQkMatmulOutput()},
      {"score_stage", getQkMatmulOutputMode()},
      {"heads", queries.count},
      {"kv_heads", keys.count},
      {"head_size", keys.size},
      {"value_size", values.size},
      {"window", std::min<int64_t>(getLeftWindowSize(), RT_MAX_SEQUENCE) + 1},
      {"lookahead", getIsCausal() || takesPadding ? 0 : ahead},
      {"scale", getScale().value_or(APFloat(1 / std::sqrt(static_cast<float>(keys.size))))},
      {"softcap", getSoftcap()}};
  if (takesPadding) {
    passPadding(block, *this, padding, pastLength, arguments);
  } else if (Value mask = getAttnMask()) {
    SizeList shape = block.shape(mask);
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    arguments.append({{"bias", mask}, {"bias_shape", block.indices(shape)}});
  }
  bool keepsCache = takesPadding && isCache(block, getPastKey(), getPresentKey()) &&
                    isCache(block, getPastValue(), getPresentValue());
  auto call = block.call<hip::AttentionOp>(arguments);
  if (keepsCache) block.markCarrier(call);
  if (!isFlat) block.view(getY(), swapHeadsAndTokens(call->getResult(0)));
}

} // namespace onnx_to_hip::onnx
