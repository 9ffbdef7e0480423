// The rotary embeddings of ONNX and of com.microsoft.
#include "BlockLowering.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

struct RotarySizes {
  Size batch, length, heads;
  int64_t headSize = 0, width = 0;
};

/// Without num_heads, a flat input's heads are as wide as the tables turn.
template <typename Op>
RotarySizes measure(Inference &check, Op op) {
  Operand input = check.required("input", op.getInput(), kFloatTypes),
          cosines = check.requiredLike("cos_cache", op.getCosCache(), input);
  Operand sines = check.requiredLike("sin_cache", op.getSinCache(), input);
  check.rank(input, 3, 4);
  check.rank(cosines, op.getPositionIds() ? 2 : 3, op.getPositionIds() ? 2 : 3);
  check.type({"position_ids", op.getPositionIds()}, {RT_TYPE_INT64});
  check.oneOf("interleaved", op.getInterleaved(), {0, 1});
  check.inRange("num_heads", op.getNumHeads(), 0, INT32_MAX);
  if (check.failed()) return {};
  check.dimensions(sines, check.sizes.shape(cosines.value));
  int64_t last = check.staticSize(input, input.rank() - 1),
          pairs = check.staticSize(cosines, cosines.rank() - 1);
  check.inRange("the last dimension of cos_cache", pairs, 1, last / 2);
  if (check.failed()) return {};
  bool isFlat = input.rank() == 3;
  if (isFlat && op.getRotaryEmbeddingDim())
    check.inRange("num_heads, with rotary_embedding_dim,", op.getNumHeads(), 1, last);
  int64_t heads = !isFlat ? 1 : op.getNumHeads() ? op.getNumHeads() : last / (2 * pairs);
  check.multipleOf("the last dimension of input", last, heads, "it holds that many heads");
  check.oneOf("the number of elements that turn",
              op.getRotaryEmbeddingDim() ? op.getRotaryEmbeddingDim() : last / heads, {2 * pairs});
  check.inRange("rotary_embedding_dim", 2 * pairs, 2, last / heads);
  SizeList shape = check.sizes.shape(input.value);
  return {shape[0], shape[isFlat ? 1 : 2], isFlat ? heads : shape[1], last / heads, 2 * pairs};
}

template <typename Op>
void checkMicrosoftOptions(Inference &check, Op op) {
  check.present({"position_ids", op.getPositionIds()});
  check.oneOf("is_packed_batching", op.getIsPackedBatching(), {0, 1});
  if (!op.getScale().isExactlyValue(1)) check.report("scale is not 1", "1");
}

template <typename Op>
Results likeInput(Inference &check, Op op) {
  if (check.failed()) return failure();
  return only({shapedType(op.getInput()).getElementType(), check.sizes.shape(op.getInput())});
}

template <typename Op>
void lowerRotary(BlockLowering &block, Op op, int64_t streams,
                 SmallVector<Argument> arguments = {}) {
  Inference check(op, block);
  RotarySizes sizes = measure(check, op);
  arguments.append({{"batch", block.index(sizes.batch)},
                    {"length", block.index(sizes.length)},
                    {"heads", block.index(sizes.heads)},
                    {"table_rows", block.countRows(op.getCosCache())},
                    {"head_size", sizes.headSize},
                    {"width", sizes.width},
                    {"input", op.getInput()},
                    {"cosines", op.getCosCache()},
                    {"sines", op.getSinCache()},
                    {"positions", op.getPositionIds()},
                    {"streams", streams},
                    {"output", op.getOutput()},
                    {"interleaved", op.getInterleaved() == 1},
                    {"heads_come_first", op.getType().getRank() == 4}});
  block.call<hip::RotaryOp>(arguments);
}

} // namespace

Results RotaryEmbeddingOp::infer(Inference &check) {
  RotarySizes sizes = measure(check, *this);
  if (getPositionIds())
    check.dimensions({"position_ids", getPositionIds()}, {sizes.batch, sizes.length});
  else
    check.dimensions({"cos_cache", getCosCache()}, {sizes.batch, sizes.length, sizes.width / 2});
  return likeInput(check, *this);
}

Results MicrosoftRotaryEmbeddingOp::infer(Inference &check) {
  checkMicrosoftOptions(check, *this);
  RotarySizes sizes = measure(check, *this);
  Operand positions{"position_ids", getPositionIds()};
  if (check.failed()) return failure();
  if (positions.rank() < 2)
    check.equal("the number of elements of " + describe(positions),
                check.sizes.product(check.sizes.shape(positions.value)), 1);
  else
    check.dimensions(positions, {sizes.batch, sizes.length});
  return likeInput(check, *this);
}

Results MRotaryEmbeddingOp::infer(Inference &check) {
  checkMicrosoftOptions(check, *this);
  check.oneOf("mrope_layout", getMropeLayout(), {0, 1});
  RotarySizes sizes = measure(check, *this);
  check.dimensions({"position_ids", getPositionIds()}, {3, sizes.batch, sizes.length});
  ArrayRef<int64_t> sections = getMropeSection().value_or(ArrayRef<int64_t>());
  for (int64_t pairs : sections)
    check.inRange("an element of mrope_section", pairs, 0, sizes.width / 2);
  if (!check.failed() && (sections.size() != 3 || llvm::sum_of(sections) != sizes.width / 2))
    check.report("mrope_section is " + shapeText(sections),
                 "three counts of pairs whose sum is " + Twine(sizes.width / 2));
  return likeInput(check, *this);
}

void RotaryEmbeddingOp::lower(BlockLowering &block) { lowerRotary(block, *this, 1); }

void MicrosoftRotaryEmbeddingOp::lower(BlockLowering &block) {
  lowerRotary(block, *this, shapedType(getPositionIds()).getRank() == 2);
}

void MRotaryEmbeddingOp::lower(BlockLowering &block) {
  ArrayRef<int64_t> sections = getMropeSectionAttr().asArrayRef();
  lowerRotary(block, *this, 3,
              {{"second_pairs", sections[1]},
               {"third_pairs", sections[2]},
               {"streams_alternate", getMropeLayout() == 1}});
}

} // namespace onnx_to_hip::onnx
