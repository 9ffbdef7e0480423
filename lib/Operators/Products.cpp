// MatMul and Gemm, and the DequantizeLinear whose codes they hand to the quantized kernels.
#include "BlockLowering.h"

#include "onnx-to-hip/limits.h"
#include "onnx-to-hip/model.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

bool isPerTensor(DequantizeLinearOp op) {
  ShapedType scales = shapedType(op.getXScale());
  return !op.getBlockSize() && scales.hasStaticShape() && scales.getNumElements() == 1;
}

/// A right side of [k, n], or of [n, k] if it is transposed, as the quantized kernels take it.
std::optional<QuantizedMatrix> asMatrix(DequantizeLinearOp op, bool isTransposed) {
  auto isConstant = [](Value tensor) { return tensor.getDefiningOp<ConstantOp>() != nullptr; };
  if (!op || !llvm::all_of(op->getOperands(), isConstant) || isPerTensor(op)) return std::nullopt;
  ShapedType codes = shapedType(op.getX());
  if (codes.getRank() != 2 || !codes.getElementType().isInteger()) return std::nullopt;
  QuantizedMatrix matrix{/*count=*/1,
                         codes.getDimSize(!isTransposed),
                         codes.getDimSize(isTransposed),
                         codes.getElementTypeBitWidth(),
                         op.getBlockSize(),
                         /*paddedRows=*/false};
  bool isAlongK = (op.getAxis() + 2) % 2 == isTransposed;
  bool hasUsualBlocks =
      matrix.blockSize >= RT_SMALLEST_BLOCK && llvm::isPowerOf2_64(matrix.blockSize);
  bool isWithinLimits = std::max({matrix.n, matrix.k, matrix.blockSize}) <= RT_MAX_MATRIX_SIDE &&
                        codes.getNumElements() > 0 &&
                        codes.getNumElements() <= RT_MAX_MATRIX_WEIGHTS;
  if (!isWithinLimits || matrix.k * matrix.bits % 8 ||
      (matrix.blockSize ? !isAlongK || !hasUsualBlocks : isAlongK))
    return std::nullopt;
  return matrix;
}

Value multiplyByCodes(BlockLowering &block, Value left, DequantizeLinearOp op,
                      const QuantizedMatrix &matrix, bool isTransposed, Value output) {
  auto byRows = [&](Value tensor, int64_t width) {
    return isTransposed ? block.loadedTransposed(tensor, 1, matrix.n * width)
                        : block.loadedTransposed(tensor, width, matrix.n);
  };
  int64_t blocks = matrix.blocks();
  Type byte = block.builder.getIntegerType(8, /*isSigned=*/false),
       wide = block.builder.getF32Type();
  Value zeroPoints = op.getXZeroPoint() ? byRows(op.getXZeroPoint(), blocks) : nullptr;
  if (!zeroPoints && shapedType(op.getX()).getElementType().isUnsignedInteger()) {
    int64_t bytes =
        matrix.blockSize ? matrix.n * matrix.packedBytes(blocks) : matrix.packedBytes(matrix.n);
    zeroPoints =
        block.constant(DenseElementsAttr::get(RankedTensorType::get({bytes}, byte), uint8_t{0}));
  } else if (zeroPoints && matrix.blockSize && blocks * matrix.bits % 8) {
    // Packed rows would need padding to whole bytes, so these become floats.
    zeroPoints = block
                     .call<hip::DequantizeOp>({{"outer", block.index(1)},
                                               {"length", block.index(1)},
                                               {"inner", block.index(matrix.n * blocks)},
                                               {"codes", zeroPoints},
                                               {"scales", block.scalar(wide, 1)},
                                               {"bits", matrix.bits},
                                               {"output", block.empty(wide, {matrix.n, blocks})}})
                     ->getResult(0);
  }
  return block
      .call<hip::MatMulNBitsOp>({{"rows", block.countRows(left)},
                                 {"input", left},
                                 {"weights", byRows(op.getX(), matrix.k)},
                                 {"scales", byRows(op.getXScale(), blocks)},
                                 {"zero_points", zeroPoints},
                                 {"output", output},
                                 {"n", matrix.n},
                                 {"k", matrix.k},
                                 {"bits", matrix.bits},
                                 {"block_size", matrix.blockSize},
                                 {"zp_elem_size", zeroPointElemSize(zeroPoints)},
                                 {"tight_rows", true}})
      ->getResult(0);
}

/// A transposed right side is read where it is, as a tied head must be.
std::pair<Value, bool> beforeTranspose(Value right, bool isTransposed) {
  auto transpose = right.getDefiningOp<TransposeOp>();
  int64_t rank = shapedType(right).getRank();
  Shape swap = llvm::to_vector<4>(llvm::seq(rank));
  if (rank > 1) std::swap(swap[rank - 1], swap[rank - 2]);
  if (!transpose || rank < 2 || transpose.getPermutation() != swap) return {right, isTransposed};
  return {transpose.getData(), !isTransposed};
}

/// A right side of rank 3 or more has the left's batch dimensions.
Value multiply(BlockLowering &block, Value left, Value given, bool isGivenTransposed,
               Value output) {
  auto [right, isTransposed] = beforeTranspose(given, isGivenTransposed);
  auto codes = right.getDefiningOp<DequantizeLinearOp>();
  if (std::optional<QuantizedMatrix> matrix = asMatrix(codes, isTransposed))
    return multiplyByCodes(block, left, codes, *matrix, isTransposed, output);
  SizeList rows = block.shape(left), columns = block.shape(right);
  size_t batchRank = std::max<size_t>(columns.size(), 2) - 2;
  return block
      .call<hip::DenseOp>(
          {{"batch", block.count(ArrayRef(rows).take_front(batchRank))},
           {"rows", block.count(ArrayRef(rows).drop_front(batchRank).drop_back())},
           {"k", block.index(rows.back())},
           {"n", block.index(columns.size() > 1 ? columns[batchRank + !isTransposed] : 1)},
           {"left", left},
           {"right", right},
           {"is_transposed", isTransposed},
           {"output", output}})
      ->getResult(0);
}

ArrayRef<Size> batchOf(ArrayRef<Size> shape) {
  return shape.drop_back(std::min<size_t>(shape.size(), 2));
}

} // namespace

Results MatMulOp::infer(Inference &check) {
  Operand a = check.required("A", getA(), kFloatTypes), b = check.requiredLike("B", getB(), a);
  check.rank(a, 1, RT_MAX_RANK);
  check.rank(b, 1, RT_MAX_RANK);
  if (check.failed()) return failure();
  SizeList left = check.sizes.shape(a.value), right = check.sizes.shape(b.value);
  SizeList shape = check.broadcast(SizeList(batchOf(left)), "B has shape " + shapeText(b.shape()),
                                   batchOf(right));
  check.stretches(describe(a), batchOf(left), shape);
  check.stretches(describe(b), batchOf(right), shape);
  check.dimension(a, a.rank() - 1, right[batchOf(right).size()]);
  if (a.rank() > 1) shape.push_back(left[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(right.back());
  return only({a.element(), shape});
}

Results GemmOp::infer(Inference &check) {
  Operand a = check.required("A", getA(), kFloatTypes), b = check.requiredLike("B", getB(), a);
  Operand c = check.optionalLike("C", getC(), a);
  check.rank(a, 1, RT_MAX_RANK);
  check.rank(b, 2, 2);
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(a.value), right = check.sizes.shape(b.value);
  bool swaps = getTransA() && a.rank() > 1;
  check.dimension(a, a.rank() - 1 - swaps, right[getTransB() != 0]);
  shape.erase(shape.end() - 1 - swaps);
  shape.push_back(right[getTransB() == 0]);
  if (c.value) check.stretches(describe(c), check.sizes.shape(c.value), shape);
  return only({a.element(), shape});
}

Results DequantizeLinearOp::infer(Inference &check) {
  Operand codes{"x", getX()}, scales = check.required("x_scale", getXScale(), kFloatTypes);
  check.present(codes);
  if (check.failed()) return failure();
  if (!(codes.value.getDefiningOp<ConstantOp>() &&
        (isNibble(codes.element()) || codes.element().isInteger(8))))
    check.type(codes, {RT_TYPE_UINT8, RT_TYPE_FLOAT8E4M3FN});
  Operand zeroPoints = check.optionalLike("x_zero_point", getXZeroPoint(), codes);
  if (zeroPoints.value && !runtimeTypeOf(zeroPoints.value) &&
      !zeroPoints.value.getDefiningOp<ConstantOp>())
    check.type(zeroPoints, {RT_TYPE_UINT8, RT_TYPE_FLOAT8E4M3FN});
  check.oneOf("output_dtype", getOutputDtype(),
              {0, RT_TYPE_FLOAT32, RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16});
  check.inRange("block_size", getBlockSize(), 0, INT32_MAX);
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(codes.value), perBlock = shape;
  if (isPerTensor(*this)) {
    check.elementCount(zeroPoints, 1);
  } else if (int64_t axis = check.axis("axis", getAxis(), codes.rank()); !check.failed()) {
    if (int64_t size = getBlockSize())
      perBlock[axis] = check.sizes.compute(
          Step::Div, check.sizes.compute(Step::Add, shape[axis], size - 1), size);
    else
      perBlock = {shape[axis]};
    check.dimensions(scales, perBlock);
    check.dimensions(zeroPoints, perBlock);
  }
  return only(
      {getOutputDtype() ? elementTypeOf(getOutputDtype(), getContext()) : scales.element(), shape});
}

void MatMulOp::lower(BlockLowering &block) {
  if (shapedType(getB()).getRank() <= 2)
    return void(multiply(block, getA(), getB(), false, getY()));
  SizeList batch = block.shape(getY());
  batch.pop_back_n(shapedType(getA()).getRank() > 1 ? 2 : 1);
  auto withWholeBatch = [&](Value tensor) {
    SizeList shape = batch, own = block.shape(tensor);
    llvm::append_range(shape, ArrayRef(own).take_back(2));
    return block.expand(tensor, shape);
  };
  Value left = withWholeBatch(getA()), right = withWholeBatch(getB());
  multiply(block, left, right, false, getY());
}

/// With a factor it works in float32, since the product alone may not fit a smaller type.
void GemmOp::lower(BlockLowering &block) {
  Value left = getA(), right = getB();
  if (int64_t rank = shapedType(left).getRank(); getTransA() && rank > 1) {
    Shape swap = llvm::to_vector<4>(llvm::seq(rank));
    std::swap(swap[rank - 1], swap[rank - 2]);
    left = block.transpose(left, swap);
  }
  float alpha = getAlpha().convertToFloat(), beta = getC() ? getBeta().convertToFloat() : 0;
  Type element = getType().getElementType();
  Type working = alpha == 1 && (beta == 0 || beta == 1) ? element : block.builder.getF32Type();
  auto times = [&](Value tensor, float factor) {
    return factor == 1 ? tensor
                       : block.map(hip::MapFunction::Mul, {tensor, block.scalar(working, factor)});
  };
  left = block.cast(left, working);
  right = block.cast(right, working);
  Value result = times(
      multiply(block, left, right, getTransB(), block.empty(working, block.shape(getY()))), alpha);
  if (beta != 0)
    result = block.map(hip::MapFunction::Add, {result, times(block.cast(getC(), working), beta)});
  block.view(getY(), block.cast(result, element));
}

void DequantizeLinearOp::lower(BlockLowering &block) {
  SizeList shape = block.shape(getX());
  auto [outer, length, inner] = isPerTensor(*this)
                                    ? block.split(shape, std::min<size_t>(shape.size(), 1), 0)
                                    : block.split(shape, getAxis());
  Type code = shapedType(getX()).getElementType();
  block.call<hip::DequantizeOp>({{"outer", outer},
                                 {"length", length},
                                 {"inner", inner},
                                 {"block_size", getBlockSize()},
                                 {"codes", getX()},
                                 {"scales", getXScale()},
                                 {"zero_points", getXZeroPoint()},
                                 {"output", getY()},
                                 {"bits", int64_t{code.getIntOrFloatBitWidth()}},
                                 {"is_signed", code.isSignlessInteger()},
                                 {"is_fp8", isa<FloatType>(code)}});
}

} // namespace onnx_to_hip::onnx
