// com.microsoft::PagedAttention.
#include "Caches.h"
#include "Producers.h"

#include "onnx-to-hip/limits.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

void checkPagedAttributes(Inference &check, PagedAttentionOp op) {
  check.oneOf("kv_cache_layout", op.getKvCacheLayout(), {"SEPARATE"});
  check.oneOf("k_quant_type", op.getKQuantType(), {"NONE"});
  check.oneOf("v_quant_type", op.getVQuantType(), {"NONE"});
  check.oneOf("rotary_offset", op.getRotaryOffset(), {0});
  check.unsupported("k_scale", op.getKScale());
  check.unsupported("v_scale", op.getVScale());
  check.oneOf("is_causal", op.getIsCausal(), {0, 1});
  checkGroupedAttributes(check, op);
}

} // namespace

Results PagedAttentionOp::infer(Inference &check) {
  checkPagedAttributes(check, *this);
  Operand query = check.required("query", getQuery(), kFloatTypes);
  check.rank(query, 2, 2);
  auto [key, value] = operandPair(check, {"key", getKey()}, {"value", getValue()}, query, 2);
  auto [keys, values] =
      operandPair(check, {"key_cache", getKeyCache()}, {"value_cache", getValueCache()}, query, 4);
  check.present(keys);
  Operand starts = check.required("cumulative_sequence_length", getCumulativeSequenceLength(),
                                  {RT_TYPE_INT32}),
          pasts = check.required("past_seqlens", getPastSeqlens(), {RT_TYPE_INT32}),
          table = check.required("block_table", getBlockTable(), {RT_TYPE_INT32}),
          places{"slot_mapping", getSlotMapping()};
  check.rank(table, 2, 2);
  check.type(places, {RT_TYPE_INT32});
  if (check.failed()) return failure();
  int64_t headSize = check.staticSize(keys, 3), kvHeads = getKvNumHeads();
  std::string type = typeName(query.element());
  check.oneOf("k_cache_dtype", getKCacheDtype(), {"", type});
  check.oneOf("v_cache_dtype", getVCacheDtype(), {"", type});
  check.inRange("the head size", headSize, 1, RT_MAX_HEAD_SIZE);
  check.oneOf("v_head_size", getVHeadSize(), {0, headSize});
  if (check.failed()) return failure();

  Sizes &sizes = check.sizes;
  Size tokens = sizes.dimension(query.value, 0), batch = sizes.dimension(table.value, 0);
  SizeList pages{sizes.dimension(keys.value, 0), sizes.dimension(keys.value, 1), kvHeads, headSize};
  check.dimension(query, 1, (getNumHeads() + (key.value ? 0 : 2 * kvHeads)) * headSize);
  for (const Operand &operand : {key, value})
    check.dimensions(operand, {tokens, kvHeads * headSize});
  for (const Operand &operand : {keys, values}) check.dimensions(operand, pages);
  check.dimensions(starts, {sizes.compute(Step::Add, batch, 1)});
  check.dimensions(pasts, {batch});
  check.dimensions(places, {tokens});
  checkHeadInputs(check, *this, query, headSize);
  Result cache{query.element(), pages};
  return SmallVector<Result, 1>{
      {query.element(), {tokens, getNumHeads() * headSize}}, cache, cache};
}

void PagedAttentionOp::lower(BlockLowering &block) {
  auto size = [&](Value tensor, int64_t axis) {
    return block.index(block.dimension(tensor, axis));
  };
  SmallVector<Argument> arguments =
      groupedArguments(block, *this, shapedType(getKeyCache()).getDimSize(3));
  arguments.append({{"batch", size(getBlockTable(), 0)},
                    {"length", size(getQuery(), 0)},
                    {"past_length", block.index(0)},
                    {"table_width", size(getBlockTable(), 1)},
                    {"page_count", size(getKeyCache(), 0)},
                    {"page_tokens", size(getKeyCache(), 1)},
                    {"past_key", getKeyCache()},
                    {"past_value", getValueCache()},
                    {"starts", getCumulativeSequenceLength()},
                    {"past_lengths", getPastSeqlens()},
                    {"page_table", getBlockTable()},
                    {"key_places", getSlotMapping()},
                    {"lookahead", int64_t{getIsCausal() ? 0 : RT_MAX_SEQUENCE}},
                    {"present_key", getKeyCacheOut()},
                    {"present_value", getValueCacheOut()}});
  auto isOwn = [&](Value cache) { return isa<BlockArgument>(cache) && block.hasOneUse(cache); };
  bool keepsCache = getIsCausal() && isOwn(getKeyCache()) && isOwn(getValueCache());
  auto call = block.call<hip::AttentionOp>(arguments);
  if (keepsCache) block.markCarrier(call);
}

} // namespace onnx_to_hip::onnx
