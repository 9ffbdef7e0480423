// The operators that pick or place elements by their indices.
#include "BlockLowering.h"

#include "onnx-to-hip/model.h"
#include "tables/calls.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// The shape of a table with one of its axes replaced by those of the indices.
SizeList gatheredShape(Inference &check, SizeList shape, int64_t axis, const Operand &indices) {
  if (std::optional<int64_t> length = shape[axis].known)
    for (Size index : check.sizes.contents(indices.value).value_or(SizeList()))
      if (index.known)
        check.inRange("an element of " + describe(indices), *index.known, -*length, *length - 1);
  SizeList inserted = check.sizes.shape(indices.value);
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  return shape;
}

std::optional<SizeList> gatherOnHost(Sizes &sizes, Value data, Value indices) {
  std::optional<SizeList> table = sizes.contents(data), picked = sizes.contents(indices);
  if (!table || !picked) return std::nullopt;
  for (Size &index : *picked) {
    if (!index.known) return std::nullopt;
    index = (*table)[*index.known < 0 ? *index.known + table->size() : *index.known];
  }
  return picked;
}

template <typename Op>
SmallVector<Argument> gatherArguments(BlockLowering &block, Op op, ArrayRef<Size> table,
                                      int64_t axis) {
  auto [outer, length, inner] = block.split(table, axis);
  return {{"outer", outer},          {"length", length},
          {"inner", inner},          {"index_count", block.count(block.shape(op.getIndices()))},
          {"table", op.getData()},   {"indices", op.getIndices()},
          {"output", op.getOutput()}};
}

/// Each index names one element, so there are no more of them along the other axes.
template <typename Op>
std::pair<Operand, Operand> checkElementIndices(Inference &check, Op op) {
  Operand data = check.required("data", op.getData(), kValueTypes),
          indices = check.required("indices", op.getIndices(), kIndexTypes);
  if (check.failed()) return {};
  check.rank(indices, data.rank(), data.rank());
  int64_t along = check.axis("axis", op.getAxis(), data.rank());
  for (int64_t axis = 0; axis < data.rank() && !check.failed(); ++axis)
    if (axis != along)
      check.atMost("dimension " + Twine(axis) + " of " + describe(indices),
                   check.sizes.dimension(indices.value, axis),
                   check.sizes.dimension(data.value, axis));
  return {data, indices};
}

template <typename Op>
SmallVector<Argument> elementArguments(BlockLowering &block, Op op) {
  int64_t rank = op.getType().getRank();
  return {{"shape", block.indices(block.shape(op.getData()))},
          {"index_shape", block.indices(block.shape(op.getIndices()))},
          {"input", op.getData()},
          {"indices", op.getIndices()},
          {"output", op.getOutput()},
          {"axis", (op.getAxis() + rank) % rank}};
}

constexpr std::pair<StringRef, rt_map_function> kReductions[] = {
    {"none", RT_MAP_NONE}, {"add", RT_MAP_Add}, {"mul", RT_MAP_Mul},
    {"max", RT_MAP_Max},   {"min", RT_MAP_Min}, {"mean", RT_MAP_Add}};

} // namespace

Results GatherOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kValueTypes);
  Operand indices = check.required("indices", getIndices(), kIndexTypes);
  int64_t axis = check.failed() ? 0 : check.axis("axis", getAxis(), data.rank());
  if (check.failed()) return failure();
  SizeList shape = gatheredShape(check, check.sizes.shape(data.value), axis, indices);
  if (check.failed()) return failure();
  return only({data.element(), shape, gatherOnHost(check.sizes, data.value, indices.value)});
}

int64_t GatherBlockQuantizedOp::getCodesPerElement() {
  return shapedType(getData()).getElementTypeBitWidth() / getBits();
}

Results GatherBlockQuantizedOp::infer(Inference &check) {
  Operand data{"data", getData()};
  check.present(data);
  check.rank(data, 1, RT_MAX_RANK);
  check.staticShape(data);
  Operand indices = check.required("indices", getIndices(), kIndexTypes);
  Operand scales = check.required("scales", getScales(), kFloatTypes);
  Operand zeroPoints = check.optionalLike("zero_points", getZeroPoints(), data);
  check.blockSize("block_size", getBlockSize());
  if (check.failed()) return failure();
  if (isNibble(data.element()))
    check.oneOf("bits", getBits(), {4});
  else if (data.element().isUnsignedInteger(8))
    check.oneOf("bits", getBits(), {2, 4, 8});
  else
    check.report("data has type " + typeName(data.element()), "uint8, int4 or uint4");
  int64_t axis = check.axis("gather_axis", getGatherAxis(), data.rank());
  int64_t quantized = check.axis("quantize_axis", getQuantizeAxis(), data.rank());
  for (int64_t size : data.shape().drop_front(quantized))
    check.inRange("a dimension of data", size, 1, INT32_MAX);
  if (check.failed()) return failure();

  int64_t width = data.shape().back() * getCodesPerElement();
  Shape perBlock(data.shape());
  perBlock.back() = width;
  perBlock[quantized] = llvm::divideCeilSigned(perBlock[quantized], getBlockSize());
  check.shape(scales, {perBlock});
  perBlock.back() = llvm::divideCeilSigned(perBlock.back(), getCodesPerElement());
  check.shape(zeroPoints, {perBlock});
  SizeList table = check.sizes.shape(data.value);
  table.back() = width;
  return only({scales.element(), gatheredShape(check, table, axis, indices)});
}

Results GatherElementsOp::infer(Inference &check) {
  auto [data, indices] = checkElementIndices(check, *this);
  if (check.failed()) return failure();
  return only({data.element(), check.sizes.shape(indices.value)});
}

Results ScatterElementsOp::infer(Inference &check) {
  auto [data, indices] = checkElementIndices(check, *this);
  check.oneOf("reduction", getReduction(), llvm::to_vector(llvm::make_first_range(kReductions)));
  if (check.failed()) return failure();
  check.dimensions(check.requiredLike("updates", getUpdates(), data),
                   check.sizes.shape(indices.value));
  return only({data.element(), check.sizes.shape(data.value)});
}

Results OneHotOp::infer(Inference &check) {
  Operand indices = check.required("indices", getIndices(), kNumberTypes),
          depth = check.required("depth", getDepth(), kNumberTypes);
  Operand values = check.required("values", getValues(), kValueTypes);
  check.elementCount(depth, 1);
  check.elementCount(values, 2);
  if (check.failed()) return failure();
  std::optional<double> constant = onlyValue(depth.value);
  SizeList classes = constant && std::abs(*constant) <= INT32_MAX
                         ? SizeList{static_cast<int64_t>(*constant)}
                         : check.hostContents(depth);
  int64_t axis = check.axis("axis", getAxis(), indices.rank() + 1);
  if (check.failed()) return failure();
  check.notNegativeSize("depth", classes.front());
  SizeList shape = check.sizes.shape(indices.value);
  shape.insert(shape.begin() + axis, classes.front());
  return only({values.element(), shape});
}

void GatherOp::lower(BlockLowering &block) {
  block.call<hip::GatherOp>(gatherArguments(block, *this, block.shape(getData()), getAxis()));
}

void GatherBlockQuantizedOp::lower(BlockLowering &block) {
  ShapedType data = shapedType(getData());
  int64_t perElement = getCodesPerElement(), width = data.getShape().back() * perElement;
  int64_t scaleWidth = shapedType(getScales()).getShape().back(),
          axis = (getQuantizeAxis() + data.getRank()) % data.getRank();
  SizeList shape = block.shape(getData());
  shape.back() = width;
  SmallVector<Argument> arguments = gatherArguments(block, *this, shape, getGatherAxis());
  arguments.append(
      {{"scales", getScales()},
       {"zero_points", getZeroPoints()},
       {"bits", getBits()},
       {"is_signed", !data.getElementType().isUnsignedInteger()},
       {"default_zero_point", isNibble(data.getElementType()) ? 0 : int64_t{1} << (getBits() - 1)},
       {"row_width", shape[axis].known.value_or(0)},
       {"code_stride", block.product(ArrayRef(shape).drop_front(axis + 1)).known.value_or(0)},
       {"scale_width", scaleWidth},
       {"block_size", getBlockSize()},
       {"zp_pitch", llvm::divideCeilSigned(scaleWidth, perElement) * perElement}});
  block.call<hip::GatherOp>(arguments);
}

void GatherElementsOp::lower(BlockLowering &block) {
  block.call<hip::IndexedOp>(elementArguments(block, *this));
}

void ScatterElementsOp::lower(BlockLowering &block) {
  SmallVector<Argument> arguments = elementArguments(block, *this);
  const auto *reduction =
      llvm::find_if(kReductions, [&](auto row) { return row.first == getReduction(); });
  arguments.append({{"updates", getUpdates()},
                    {"function", int64_t{reduction->second}},
                    {"averages", getReduction() == "mean"}});
  block.call<hip::IndexedOp>(arguments);
}

void OneHotOp::lower(BlockLowering &block) {
  auto [outer, depth, inner] = block.split(block.shape(getOutput()), getAxis());
  block.call<hip::OneHotOp>({{"outer", outer},
                             {"depth", depth},
                             {"inner", inner},
                             {"indices", getIndices()},
                             {"values", getValues()},
                             {"output", getOutput()}});
}

} // namespace onnx_to_hip::onnx
