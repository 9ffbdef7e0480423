// com.microsoft::GroupQueryAttention.
#include "BlockLowering.h"

#include "onnx-to-hip/limits.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

void refuseUnsupported(Inference &check, GroupQueryAttentionOp op) {
  check.oneOf("k_quant_type", op.getKQuantType(), {"NONE"});
  check.oneOf("v_quant_type", op.getVQuantType(), {"NONE"});
  check.oneOf("kv_cache_bit_width", op.getKvCacheBitWidth(), {0});
  check.oneOf("qk_output", op.getQkOutput(), {0});
  check.oneOf("causal", op.getCausal(), {1});
  check.unsupported("position_ids", op.getPositionIds());
  check.unsupported("attention_bias", op.getAttentionBias());
  check.unsupported("k_scale", op.getKScale());
  check.unsupported("v_scale", op.getVScale());
  check.unsupported("q_norm_weight", op.getQNormWeight());
  check.unsupported("k_norm_weight", op.getKNormWeight());
  check.unsupported("query_seqlens", op.getQuerySeqlens());
}

void checkAttributes(Inference &check, GroupQueryAttentionOp op) {
  check.inRange("num_heads", op.getNumHeads(), 1, RT_MAX_HEADS);
  check.inRange("kv_num_heads", op.getKvNumHeads(), 1, op.getNumHeads());
  if (check.failed()) return;
  check.multipleOf("num_heads", op.getNumHeads(), op.getKvNumHeads(), "that is kv_num_heads");
  if (op.getLocalWindowSize() != -1 && op.getLocalWindowSize() < 1)
    check.report("local_window_size is " + Twine(op.getLocalWindowSize()), "-1, or 1 or more");
  check.oneOf("do_rotary", op.getDoRotary(), {0, 1});
  check.oneOf("rotary_interleaved", op.getRotaryInterleaved(), {0, 1});
  check.oneOf("smooth_softmax", op.getSmoothSoftmax(), {-1, 0, 1});
  check.oneOf("sliding_window_cache", op.getSlidingWindowCache(), {0, 1});
  check.notNegative("scale", op.getScale());
  check.notNegative("softcap", op.getSoftcap());
}

/// Two optional operands that come together.
std::pair<Operand, Operand> pair(Inference &check, Operand first, Operand second,
                                 const Operand &query, int64_t rank) {
  for (const Operand &operand : {first, second}) {
    if (first.value || second.value) check.present(operand);
    check.sameType(operand, query);
    check.rank(operand, rank, rank);
  }
  return {std::move(first), std::move(second)};
}

void checkHeadSize(Inference &check, GroupQueryAttentionOp op, const Operand &query) {
  if (ShapedType::isDynamic(op.getHeadSize()))
    return check.report("query has shape " + shapeText(query.shape()),
                        "a static last dimension, there or in past_key");
  if (int64_t width = query.shape().back(); ShapedType::isStatic(width))
    check.multipleOf("the last dimension of query", width, op.getHeadsInQuery(),
                     "it holds that many heads");
  check.inRange("the head size", op.getHeadSize(), 1, RT_MAX_HEAD_SIZE);
}

void checkRotary(Inference &check, GroupQueryAttentionOp op, const Operand &query) {
  auto [cosines, sines] =
      pair(check, {"cos_cache", op.getCosCache()}, {"sin_cache", op.getSinCache()}, query, 2);
  check.present(cosines);
  if (check.failed()) return;
  if (ShapedType::isDynamic(cosines.shape().back())) return check.staticShape(cosines);
  check.inRange("the last dimension of cos_cache", cosines.shape().back(), 1, op.getHeadSize() / 2);
  check.dimensions(sines, check.sizes.shape(cosines.value));
}

void checkLengths(Inference &check, GroupQueryAttentionOp op, Size batch, Size length,
                  const Operand &past, Size pastLength) {
  Operand lasts = check.required("seqlens_k", op.getSeqlensK(), {RT_TYPE_INT32});
  Operand total =
      check.required("total_sequence_length", op.getTotalSequenceLength(), {RT_TYPE_INT32});
  check.rank(lasts, 1, 2);
  check.rank(total, 0, 1);
  if (check.failed()) return;
  check.dimensions(lasts, ArrayRef<Size>{batch, 1}.take_front(lasts.rank()));
  if (total.rank() == 1) check.dimension(total, 0, 1);

  // A total that only the device has is checked there.
  std::optional<SizeList> stated = check.sizes.contents(total.value);
  if (!stated || check.failed()) return;
  if (!past.value)
    return check.equal("there is no past_key, but " + describe(total), stated->front(), length);
  check.equal(describe(past) + " must hold exactly the tokens seen so far, but its length",
              pastLength, check.sizes.compute(Step::Sub, stated->front(), length));
}

} // namespace

int64_t GroupQueryAttentionOp::getHeadSize() {
  int64_t width = shapedType(getQuery()).getShape().back();
  if (ShapedType::isStatic(width)) return width / getHeadsInQuery();
  return getPastKey() ? shapedType(getPastKey()).getShape().back() : ShapedType::kDynamic;
}

Results GroupQueryAttentionOp::infer(Inference &check) {
  refuseUnsupported(check, *this);
  checkAttributes(check, *this);
  Operand query = check.required("query", getQuery(), kFloatTypes);
  check.rank(query, 3, 3);
  auto [key, value] = pair(check, {"key", getKey()}, {"value", getValue()}, query, 3);
  auto [pastKey, pastValue] =
      pair(check, {"past_key", getPastKey()}, {"past_value", getPastValue()}, query, 4);
  if (!check.failed()) checkHeadSize(check, *this, query);
  if (check.failed()) return failure();

  Sizes &sizes = check.sizes;
  int64_t headSize = getHeadSize(), kvHeads = getKvNumHeads();
  Size batch = sizes.dimension(query.value, 0), length = sizes.dimension(query.value, 1);
  Size pastLength = pastKey.value ? sizes.dimension(pastKey.value, 2) : Size(0);
  check.dimension(query, 2, getHeadsInQuery() * headSize);
  for (const Operand &operand : {key, value})
    check.dimensions(operand, {batch, length, kvHeads * headSize});
  check.dimensions(pastKey, {batch, kvHeads, pastLength, headSize});
  checkLengths(check, *this, batch, length, pastKey, pastLength);
  check.dimensions(pastValue, {batch, kvHeads, pastLength, headSize});
  check.dimensions(check.optionalLike("head_sink", getHeadSink(), query), {getNumHeads()});
  if (getDoRotary()) checkRotary(check, *this, query);

  Size total = sizes.compute(Step::Add, pastLength, length);
  if (batch.known) check.inRange("the batch size", *batch.known, 0, RT_MAX_ATTENTION_BATCH);
  if (total.known) check.inRange("the length of present_key", *total.known, 0, RT_MAX_SEQUENCE);
  Result present{query.element(), {batch, kvHeads, total, headSize}};
  return SmallVector<Result, 1>{
      {query.element(), {batch, length, getNumHeads() * headSize}}, present, present};
}

void GroupQueryAttentionOp::lower(BlockLowering &block) {
  auto size = [&](Value tensor, int64_t axis) {
    return block.index(tensor ? block.dimension(tensor, axis) : Size(0));
  };
  auto isCache = [&](Value past, Value present) {
    return past && isa<BlockArgument>(past) && block.hasOneUse(past) && present.hasOneUse() &&
           present.user_begin()->hasTrait<OpTrait::IsTerminator>();
  };
  Value total = getTotalSequenceLength();
  APFloat scale = getScale();
  if (scale.isZero()) scale = APFloat(1 / std::sqrt(static_cast<float>(getHeadSize())));
  SmallVector<Argument> arguments{{"batch", size(getQuery(), 0)},
                                  {"length", size(getQuery(), 1)},
                                  {"past_length", size(getPastKey(), 2)},
                                  {"query", getQuery()},
                                  {"key", getKey()},
                                  {"value", getValue()},
                                  {"past_key", getPastKey()},
                                  {"past_value", getPastValue()},
                                  {"last_positions", getSeqlensK()},
                                  {"total_length", block.contents(total) ? Value() : total},
                                  {"sinks", getHeadSink()},
                                  {"output", getOutput()},
                                  {"present_key", getPresentKey()},
                                  {"present_value", getPresentValue()},
                                  {"heads", getNumHeads()},
                                  {"kv_heads", getKvNumHeads()},
                                  {"head_size", getHeadSize()},
                                  {"window", std::max<int64_t>(getLocalWindowSize(), 0)},
                                  {"scale", scale},
                                  {"softcap", getSoftcap()},
                                  {"smooth_softmax", getSmoothSoftmax() == 1}};
  if (getDoRotary())
    arguments.append({{"cosines", getCosCache()},
                      {"sines", getSinCache()},
                      {"rotary_positions", size(getCosCache(), 0)},
                      {"rotary_width", 2 * shapedType(getCosCache()).getDimSize(1)},
                      {"rotary_interleaved", getRotaryInterleaved() == 1}});
  bool keepsCache =
      isCache(getPastKey(), getPresentKey()) && isCache(getPastValue(), getPresentValue());
  auto call = block.call<hip::AttentionOp>(arguments);
  if (keepsCache) call->setAttr(hip::kKeepsCacheAttr, block.builder.getUnitAttr());
}

} // namespace onnx_to_hip::onnx
