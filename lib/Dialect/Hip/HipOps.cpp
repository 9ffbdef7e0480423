#include "onnx-to-hip/Dialect/Hip/HipOps.h"

#include "../Checker.h"
#include "onnx-to-hip/limits.h"
#include "onnx-to-hip/program_ops.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace onnx_to_hip::hip {
namespace {

template <typename Enum>
constexpr bool matches(Enum ours, int theirs) {
  return static_cast<int>(ours) == theirs;
}

static_assert(matches(Activation::SwigluInterleaved, RT_ACTIVATION_SWIGLU_INTERLEAVED) &&
              matches(Activation::SwigluHalves, RT_ACTIVATION_SWIGLU_HALVES) &&
              matches(Activation::SwigluFc3, RT_ACTIVATION_SWIGLU_FC3) &&
              matches(Activation::Relu, RT_ACTIVATION_RELU) &&
              matches(Activation::Gelu, RT_ACTIVATION_GELU) &&
              matches(Activation::Silu, RT_ACTIVATION_SILU) &&
              matches(Activation::Identity, RT_ACTIVATION_IDENTITY));
static_assert(matches(LoadKind::Fp4AlongN, RT_LOAD_FP4_ALONG_N) &&
              matches(LoadKind::Sm80, RT_LOAD_SM80) && matches(LoadKind::Sm90, RT_LOAD_SM90) &&
              matches(LoadKind::BlockIndices, RT_LOAD_BLOCK_INDICES));
static_assert(matches(MapFunction::Cast, RT_MAP_CAST) && matches(MapFunction::Add, RT_MAP_ADD) &&
              matches(MapFunction::Sub, RT_MAP_SUB) && matches(MapFunction::Mul, RT_MAP_MUL) &&
              matches(MapFunction::Sigmoid, RT_MAP_SIGMOID) &&
              matches(MapFunction::GatedAdd, RT_MAP_GATED_ADD));
static_assert(matches(AxisFunction::Sum, RT_AXIS_SUM) &&
              matches(AxisFunction::Softmax, RT_AXIS_SOFTMAX));

bool fusesGateAndUp(Activation activation) {
  return activation == Activation::SwigluInterleaved || activation == Activation::SwigluHalves;
}

rt_type codeType(TypeAttr stated) {
  if (!stated) return RT_TYPE_NONE;
  return isa<Float4E2M1FNType>(stated.getValue()) ? RT_TYPE_FLOAT4E2M1 : RT_TYPE_FLOAT8E4M3FN;
}

std::string describeFormat(const QuantizedMatrix &matrix) {
  if (matrix.codeType == RT_TYPE_NONE) return kIntegerWeights.str();
  if (matrix.codeType == RT_TYPE_FLOAT4E2M1) return "the weights are FP4";
  return matrix.blockSize ? "the weights are FP8 in blocks" : "the weights are FP8 without blocks";
}

void checkFc(Checker &check, const std::string &prefix, const Fc &fc) {
  FcOperands named{{prefix + "weights", fc.weights},
                   {prefix + "scales", fc.scales},
                   {prefix + "zero_points", fc.zeroPoints},
                   {prefix + "bias", fc.bias},
                   {prefix + "global_scales", fc.globalScales}};
  const QuantizedMatrix &matrix = fc.matrix;
  check.bits("bits", matrix, describeFormat(matrix));
  check.matrix(named.weights.name, matrix);
  check.fcTypes(named, matrix, describeFormat(matrix));
  if (check.failed()) return;

  check.oneOf(prefix + "zp_elem_size", fc.zpElemSize, {zeroPointElemSize(fc.zeroPoints)});
  int64_t rows = matrix.count * matrix.n;
  int64_t scaleCount = matrix.count * matrix.scaleRows() * matrix.blocks();
  int64_t packedZeroPoints = matrix.blockSize ? rows * matrix.packedBytes(matrix.blocks())
                                              : matrix.count * matrix.packedBytes(matrix.n);
  check.elementCount(named.weights, rows * matrix.packedBytes(matrix.storedColumns()));
  check.elementCount(named.scales, scaleCount);
  check.elementCount(named.zeroPoints, fc.zpElemSize == 1 ? packedZeroPoints : scaleCount);
  check.elementCount(named.bias, rows);
  check.elementCount(named.globalScales, matrix.count);
}

/// Whatever follows the first `k` indices is padding.
void checkBlockIndices(Checker &check, const Operand &indices, int64_t k) {
  check.type(indices, {RT_TYPE_INT32});
  check.staticShape(indices);
  if (indices.value && !check.failed())
    check.inRange("the size of " + indices.name, staticProduct(indices.shape()).value_or(0), k,
                  RT_MAX_MATRIX_SIDE);
}

void checkLoad(Checker &check, ConstantOp op, LoadKind kind) {
  Operand constant{"'" + op.getTensorName().str() + "'", op};
  check.inRange("k", op.getK(), 1, RT_MAX_MATRIX_SIDE);
  if (kind == LoadKind::BlockIndices) {
    check.inRange("blocks", op.getBlocks(), 1, op.getK());
    return checkBlockIndices(check, constant, op.getK());
  }

  QuantizedMatrix matrix{/*count=*/1,  op.getN(),       op.getK(),
                         op.getBits(), /*blockSize=*/0, /*paddedRows=*/false};
  StoredOrder order{static_cast<rt_load_kind>(kind), "the load is " + stringifyEnum(kind).str()};
  check.type(constant, {RT_TYPE_UINT8});
  check.inRange("n", matrix.n, 1, RT_MAX_MATRIX_SIDE);
  check.rearrangeable(constant.name, matrix, order);
  check.inRange("padded_k", op.getPaddedK(), matrix.k,
                kind == LoadKind::Fp4AlongN ? matrix.k : RT_MAX_MATRIX_SIDE);
  check.multipleOf("padded_k", op.getPaddedK(), kSmallestBlockSize, "it counts whole blocks");
  if (check.failed()) return;
  check.multipleOf("the size of " + constant.name, op.getType().getNumElements(),
                   matrix.n * matrix.packedBytes(op.getPaddedK()), "it holds whole matrices");
}

/// Rows of `k` elements go in, and as many rows of `n` come out.
void checkActivations(Checker &check, const Operand &input, int64_t k, const Operand &output,
                      int64_t n) {
  check.type(input, kFloatTypes);
  check.type(output, {runtimeTypeOf(input.value)});
  check.rowsOf(input, k);
  if (check.failed()) return;
  Shape expected(input.shape());
  expected.back() = n;
  check.compatibleShape(output, expected);
}

void checkSizeCount(Checker &check, size_t count, ValueRange tensors) {
  int64_t expected = 0;
  for (Value tensor : tensors) expected += shapedType(tensor).getNumDynamicDims();
  check.oneOf("the number of sizes", static_cast<int64_t>(count), {expected});
}

/// An argument struct states one type for all of these. The first must be present.
void checkOneType(Checker &check, ArrayRef<rt_type> allowed, ArrayRef<Operand> operands) {
  check.type(operands.front(), allowed);
  for (const Operand &operand : operands) check.sameType(operand, operands.front());
}

LogicalResult verifyFrameOp(Operation *op, int64_t index, size_t sizeCount) {
  Checker check(op);
  auto name = op->getAttrOfType<StringAttr>("tensor_name");
  Operand memref{name ? "'" + name.str() + "'" : "the memref", op->getResult(0)};
  check.inRange("the index", index, 0, INT32_MAX - 1);
  check.rank(memref, 0, RT_MAX_RANK);
  check.type(memref, kTensorTypes);
  checkSizeCount(check, sizeCount, memref.value);
  if (!check.failed() && !staticBytes(shapedType(memref.value)))
    check.report("the size of " + memref.name + " overflows", "a smaller shape");
  return check.result();
}

} // namespace

SmallVector<Fc, 3> QMoEOp::getFcs() {
  auto matrix = [&](int64_t n, int64_t k, int64_t blockSize) {
    return QuantizedMatrix{getExperts(),
                           n,
                           k,
                           getBits(),
                           blockSize,
                           /*paddedRows=*/false,
                           codeType(getCodeTypeAttr())};
  };
  int64_t hidden = getHiddenSize(), intermediate = getIntermediateSize();
  // Saturating, because the verifier has yet to see the size.
  int64_t fc1Rows = llvm::checkedMul<int64_t>(fusesGateAndUp(getActivation()) ? 2 : 1, intermediate)
                        .value_or(INT64_MAX);
  SmallVector<Fc, 3> fcs{
      {matrix(fc1Rows, hidden, getFc1BlockSize()), getFc1ZpElemSize(), getFc1Weights(),
       getFc1Scales(), getFc1ZeroPoints(), getFc1Bias(), getFc1GlobalScales(), nullptr},
      {matrix(hidden, intermediate, getFc2BlockSize()), getFc2ZpElemSize(), getFc2Weights(),
       getFc2Scales(), getFc2ZeroPoints(), getFc2Bias(), getFc2GlobalScales(), nullptr}};
  if (getFc3Weights() || getFc3Scales() || getFc3ZeroPoints() || getFc3Bias() ||
      getFc3GlobalScales() || getFc3BlockSize() || getFc3ZpElemSize())
    fcs.push_back({matrix(intermediate, hidden, getFc3BlockSize().value_or(0)),
                   getFc3ZpElemSize().value_or(0), getFc3Weights(), getFc3Scales(),
                   getFc3ZeroPoints(), getFc3Bias(), getFc3GlobalScales(), nullptr});
  return fcs;
}

LogicalResult QMoEOp::verify() {
  Checker check(*this);
  if (std::optional<Type> type = getCodeType();
      type && !isa<Float4E2M1FNType, Float8E4M3FNType>(*type))
    return check.refuse("code_type is " + typeName(*type), "f4E2M1FN or f8E4M3FN");
  Operand input{"input", getInput()}, fc3{"fc3_weights", getFc3Weights()};
  if (getActivation() == Activation::SwigluFc3) check.present(fc3);
  if (fusesGateAndUp(getActivation()))
    check.absent(fc3, "the activation is " + stringifyEnum(getActivation()));

  SmallVector<Fc, 3> fcs = getFcs();
  for (auto [index, fc] : llvm::enumerate(fcs))
    checkFc(check, "fc" + std::to_string(index + 1) + "_", fc);
  checkActivations(check, input, getHiddenSize(), {"output", getOutput()}, getHiddenSize());
  check.routing(input, {"router_logits", getRouterLogits()}, getRouterWeights(), fcs.front().matrix,
                "top_k", getTopK(), getUseSparseMixer());
  check.swiglu(getActivationAlpha(), getActivationBeta(), getSwigluLimit());
  return check.result();
}

Fc MatMulNBitsOp::getFc() {
  QuantizedMatrix matrix{/*count=*/1,        getN(), getK(), getBits(), getBlockSize(),
                         /*paddedRows=*/true};
  return {matrix,    getZpElemSize(),          getWeights(),   getScales(), getZeroPoints(),
          getBias(), /*globalScales=*/nullptr, getBlockIndex()};
}

LogicalResult MatMulNBitsOp::verify() {
  Checker check(*this);
  checkFc(check, "", getFc());
  checkBlockIndices(check, {"block_index", getBlockIndex()}, getK());
  checkActivations(check, {"input", getInput()}, getK(), {"output", getOutput()}, getN());
  return check.result();
}

// The verifiers of program_ops.h's calls check what the lowering drops. libruntime checks the rest.

LogicalResult AttentionOp::verify() {
  Checker check(*this);
  checkOneType(check, kFloatTypes,
               {{"query", getQuery()},
                {"key", getKey()},
                {"value", getValue()},
                {"past_key", getPastKey()},
                {"past_value", getPastValue()},
                {"cosines", getCosines()},
                {"sines", getSines()},
                {"sinks", getSinks()},
                {"output", getOutput()},
                {"present_key", getPresentKey()},
                {"present_value", getPresentValue()}});
  checkOneType(check, {RT_TYPE_INT32},
               {{"last_positions", getLastPositions()}, {"total_length", getTotalLength()}});
  check.type({"mask", getMask()}, kNumberTypes);
  check.inRange("heads", getHeads(), 1, RT_MAX_HEADS);
  check.elementCount({"sinks", getSinks()}, getHeads());
  return check.result();
}

LogicalResult NormOp::verify() {
  Checker check(*this);
  Operand bias{"bias", getBias()}, gain{"gain", getGain()}, shift{"shift", getShift()};
  checkOneType(check, kFloatTypes,
               {{"input", getInput()},
                {"skip", getSkip()},
                bias,
                {"output", getOutput()},
                {"sum", getSum()}});
  checkOneType(check, kFloatTypes, {gain, shift});
  for (const Operand &vector : {bias, gain, shift}) check.elementCount(vector, getWidth());
  return check.result();
}

LogicalResult MapOp::verify() {
  Checker check(*this);
  MapFunction function = getFunction();
  bool isUnary = function == MapFunction::Cast || function == MapFunction::Sigmoid;
  check.oneOf("the number of inputs", static_cast<int64_t>(getInputs().size()),
              {function == MapFunction::GatedAdd ? 3 : 2 - isUnary});
  if (check.failed()) return failure();
  Operand output{"output", getOutput()};
  auto inputs = llvm::map_to_vector(getInputs(), [](Value v) { return Operand{"an input", v}; });
  checkOneType(check, kNumberTypes, inputs);
  check.type(output, kNumberTypes);
  if (function != MapFunction::Cast) check.sameType(output, inputs.front());
  for (const Operand &input : inputs) check.rank(input, 0, output.rank());
  checkSizeCount(check, getSizes().size(), getOperands().drop_front(getSizes().size()));
  return check.result();
}

LogicalResult AxisOp::verify() {
  Checker check(*this);
  checkOneType(check, kNumberTypes, {{"input", getInput()}, {"output", getOutput()}});
  return check.result();
}

LogicalResult GatherOp::verify() {
  Checker check(*this);
  Operand table{"table", getTable()}, scales{"scales", getScales()}, output{"output", getOutput()};
  check.type({"indices", getIndices()}, kIndexTypes);
  check.oneOf("bits", getBits(), {0, 2, 4, 8});
  checkOneType(check, kNumberTypes, {output, getBits() ? scales : table});
  if (!getBits()) return check.result();
  check.present(scales);
  checkOneType(check, {RT_TYPE_UINT8}, {table, {"zero_points", getZeroPoints()}});
  return check.result();
}

LogicalResult DenseOp::verify() {
  Checker check(*this);
  checkOneType(check, kFloatTypes,
               {{"left", getLeft()}, {"right", getRight()}, {"output", getOutput()}});
  return check.result();
}

LogicalResult FillOp::verify() {
  Checker check(*this);
  Operand output{"output", getOutput()};
  check.type(output, kIndexTypes);
  check.elementCount(output, static_cast<int64_t>(getValues().size()));
  return check.result();
}

LogicalResult ViewOp::verify() {
  Checker check(*this);
  Operand source{"source", getSource()}, result{"the result", getResult()};
  checkOneType(check, kTensorTypes, {source, result});
  checkSizeCount(check, getSizes().size(), result.value);
  if (isa<TensorType>(source.value.getType()) != isa<TensorType>(result.value.getType()))
    check.report("it mixes a tensor and a memref", "two of one kind");
  if (ShapedType::isStaticShape(source.shape()) && ShapedType::isStaticShape(result.shape()))
    check.elementCount(result, staticProduct(source.shape()).value_or(-1));
  return check.result();
}

LogicalResult ConstantOp::verify() {
  if (failed(verifyConstant(*this, getValueAttr(), getFileAttr(), getOffset()))) return failure();
  Checker check(*this);
  if (std::optional<LoadKind> kind = getLoad()) checkLoad(check, *this, *kind);
  return check.result();
}

void HipDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
      >();
}

} // namespace onnx_to_hip::hip

#include "onnx-to-hip/Dialect/Hip/HipDialect.cpp.inc"
#include "onnx-to-hip/Dialect/Hip/HipEnums.cpp.inc"
#define GET_OP_CLASSES
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
