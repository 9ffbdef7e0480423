// The formats of com.microsoft::QMoE's FCs, and how their sizes follow from its operands.
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "Dialect/Checker.h"
#include "onnx-to-hip/limits.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// The formats of one quant_type have the same codes, and the same fixed block size if any.
constexpr std::pair<StringRef, rt_weights> kQuantTypes[] = {{"int", RT_INT4},
                                                            {"fp4", RT_MXFP4},
                                                            {"nvfp4", RT_NVFP4},
                                                            {"fp8", RT_FP8},
                                                            {"wfp4afp8", RT_MXFP4}};

FcOperands nameOperands(const std::string &fc, Value weights, Value scales, Value zeroPoints,
                        Value bias, Value globalScale) {
  return {{fc + "_experts_weights", weights},
          {fc + "_scales", scales},
          {fc + "_zero_points", zeroPoints},
          {fc + "_experts_bias", bias},
          {fc + "_global_scale", globalScale}};
}

class ExpertInference {
public:
  explicit ExpertInference(QMoEOp op)
      : op(op), check(op), because("quant_type is '" + op.getQuantType().str() + "'") {}

  FailureOr<ExpertMatrices> infer() {
    readFormat();
    collectFcs();
    for (const FcOperands &fc : fcs) checkTypesAndRanks(fc);
    if (check.failed()) return failure();
    inferSizes();
    if (check.failed()) return failure();

    StoredOrder order = storedOrder();
    ExpertMatrices result{{}, order, isOrderUnstated, legacyShape};
    const std::pair<int64_t, int64_t> sides[] = {
        {op.fusesGateAndUp() ? 2 * intermediate : intermediate, hidden},
        {hidden, intermediate},
        {intermediate, hidden}};
    for (auto [fc, side, width] : llvm::zip(fcs, sides, bits)) {
      result.fcs.push_back(inferMatrix(fc, side.first, side.second, width));
      result.operands.push_back({fc.weights.value, fc.scales.value, fc.zeroPoints.value,
                                 fc.bias.value, fc.globalScales.value});
      check.rearrangeable(fc.weights.name, result.fcs.back(), result.order);
    }
    if (check.failed()) return failure();
    return result;
  }

private:
  void readFormat() {
    check.oneOf("quant_type", op.getQuantType(),
                llvm::to_vector(llvm::make_first_range(kQuantTypes)));
    check.oneOf("weights_prepacked", op.getWeightsPrepacked(), {-1, 0, 1});
    common.bits = op.getExpertWeightBits();
    common.blockSize = op.getBlockSize() == -1 ? 0 : op.getBlockSize();
    if (common.blockSize) check.blockSize("block_size", common.blockSize);
    for (auto [quantType, row] : kQuantTypes) {
      if (quantType != op.getQuantType()) continue;
      const rt_weight_format &format = rt_weight_formats[row];
      common.codeType = static_cast<rt_type>(format.code_type);
      if (format.block_size <= 0) continue;
      if (common.blockSize && common.blockSize != format.block_size)
        check.report("block_size is " + Twine(common.blockSize),
                     Twine(format.block_size) + ", as " + because);
      common.blockSize = format.block_size;
    }
    check.bits("expert_weight_bits", common, because);
    for (auto [index, own] :
         llvm::enumerate(std::array{op.getFc1ExpertWeightBits(), op.getFc2ExpertWeightBits(),
                                    op.getFc3ExpertWeightBits()})) {
      QuantizedMatrix format = common;
      format.bits = bits[index] = own.value_or(common.bits);
      check.bits("fc" + Twine(index + 1) + "_expert_weight_bits", format, because);
    }
    if (op.fusesGateAndUp() && op.getFc3ExpertWeightBits() && bits[2] != bits[0])
      check.report("fc3_expert_weight_bits is " + Twine(bits[2]),
                   Twine(bits[0]) + ", as FC1 holds those rows");
    if (common.codeType == RT_TYPE_FLOAT8E4M3FN)
      because += common.blockSize ? " with a block_size" : " without a block_size";
  }

  void collectFcs() {
    fcs = {nameOperands("fc1", op.getFc1ExpertsWeights(), op.getFc1Scales(), op.getFc1ZeroPoints(),
                        op.getFc1ExpertsBias(), op.getFc1GlobalScale()),
           nameOperands("fc2", op.getFc2ExpertsWeights(), op.getFc2Scales(), op.getFc2ZeroPoints(),
                        op.getFc2ExpertsBias(), op.getFc2GlobalScale())};
    FcOperands fc3 = nameOperands("fc3", op.getFc3ExpertsWeights(), op.getFc3Scales(),
                                  op.getFc3ZeroPoints(), op.getFc3ExpertsBias(), nullptr);
    if (common.hasGlobalScales())
      check.absent(fc3.weights, "FC3 has no global scale and " + because);
    if (fc3.isGiven()) fcs.push_back(fc3);
  }

  void checkTypesAndRanks(FcOperands fc) {
    // Square blocks leave a global scale unused.
    if (common.hasSquareBlocks()) fc.globalScales.value = nullptr;
    check.fcTypes(fc, common, because);
    check.rank(fc.weights, 3, 3);
    check.rank(fc.scales, 2, 3);
    check.staticShape(fc.weights);
    check.staticShape(fc.scales);
  }

  void inferSizes() {
    const FcOperands &fc1 = fcs[0], &fc2 = fcs[1];
    bool isFp8 = common.codeType == RT_TYPE_FLOAT8E4M3FN;
    hidden = shapedType(op.getInput()).getShape().back();
    if (ShapedType::isDynamic(hidden)) hidden = (isFp8 ? fc2.weights : fc2.scales).shape()[1];
    ArrayRef<int64_t> declared = fc2.weights.shape();
    for (int64_t size : declared.drop_front())
      check.inRange("a dimension of " + fc2.weights.name, size, 1, RT_MAX_MATRIX_SIDE);
    if (check.failed()) return;

    // FC2 is [E, H, I/P] or [E, I, H/P]. If H = I, only a fused FC1 can tell which.
    int64_t rows = declared[1], codesInRow = declared[2] * 8 / bits[1];
    std::string packing = bits[1] == 3  ? "*3/8"
                          : bits[1] < 8 ? "/" + std::to_string(8 / bits[1])
                                        : "";
    if (rows != hidden && (isFp8 || codesInRow != hidden))
      return check.report(fc2.weights.name + " has shape " + shapeText(declared),
                          "[E, " + Twine(hidden) + ", I" + packing + "], as the hidden size is " +
                              Twine(hidden));
    common.count = declared[0];
    intermediate = rows != hidden ? rows : codesInRow;
    legacyShape = hidden != intermediate ? rows != hidden
                                         : op.fusesGateAndUp() && fc1.weights.shape()[1] == hidden;
  }

  StoredOrder storedOrder() {
    int64_t prepacked = op.getWeightsPrepacked();
    if (common.codeType == RT_TYPE_FLOAT8E4M3FN) return {};
    if (common.codeType == RT_TYPE_FLOAT4E2M1) {
      if (op.getQuantType() == "nvfp4" && prepacked == 1) return {};
      return {RT_LOAD_FP4_ALONG_N, because};
    }
    if (prepacked == 0) return {};
    if (prepacked == 1) return {RT_LOAD_SM80, "weights_prepacked is 1"};

    auto module = op->getParentOfType<ModuleOp>();
    auto stated = module ? module->getAttrOfType<StringAttr>(kWeightsLayoutAttr) : nullptr;
    if (stated) check.oneOf(kWeightsLayoutAttr, stated.strref(), {"raw", "cuda"});
    if (stated && stated == "cuda") return {RT_LOAD_SM80, "--weights-layout is cuda"};
    isOrderUnstated = !stated;
    return {};
  }

  QuantizedMatrix inferMatrix(const FcOperands &fc, int64_t n, int64_t k, int64_t width) {
    QuantizedMatrix matrix = common;
    matrix.bits = width;
    matrix.n = n;
    matrix.k = k;
    check.matrix(fc.weights.name, matrix);
    if (check.failed()) return matrix;

    int64_t experts = matrix.count;
    Shape standard{experts, n, matrix.packedBytes(k)}, legacy{experts, k, matrix.packedBytes(n)};
    if (matrix.codeType == RT_TYPE_NONE) {
      check.shape(fc.weights, {legacyShape ? legacy : standard});
      checkIntegerScales(fc, matrix);
    } else {
      SmallVector<Shape> shapes{standard};
      if (matrix.codeType == RT_TYPE_FLOAT4E2M1 && n != k) shapes.insert(shapes.begin(), legacy);
      check.shape(fc.weights, shapes);
      check.shape(fc.scales, {{experts, matrix.scaleRows(), matrix.blocks()}});
      if (matrix.hasGlobalScales()) check.shape(fc.globalScales, {Shape{experts}});
    }
    check.shape(fc.bias, {{experts, n}});
    return matrix;
  }

  /// The block size that the scales have, or 0 for one scale a row.
  int64_t inferBlockSize(const FcOperands &fc, QuantizedMatrix matrix) {
    ArrayRef<int64_t> shape = fc.scales.shape();
    if (shape.size() == 2) return 0;
    if (matrix.blockSize) return matrix.blockSize;
    int64_t blocks = shape[2];
    if (blocks <= 1) return 0;
    matrix.blockSize =
        static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeilSigned(matrix.k, blocks)));
    if (matrix.blockSize < RT_SMALLEST_BLOCK || matrix.blocks() != blocks)
      check.report(fc.scales.name + " has " + Twine(blocks) + " blocks for K = " + Twine(matrix.k),
                   "a count that a power of two from 16 gives as block size");
    return matrix.blockSize;
  }

  /// Checks scales and zero points, and settles the matrix's block size.
  void checkIntegerScales(const FcOperands &fc, QuantizedMatrix &matrix) {
    matrix.blockSize = inferBlockSize(fc, matrix);
    int64_t experts = matrix.count, n = matrix.n, blocks = matrix.blocks();
    SmallVector<Shape> likeScales{{experts, n, blocks}},
        packed{{experts, n, matrix.packedBytes(blocks)}};
    if (blocks == 1) {
      likeScales.push_back({experts, n});
      packed.push_back({experts, matrix.packedBytes(n)});
    }
    bool isPacked = zeroPointElemSize(fc.zeroPoints.value) == 1;
    check.shape(fc.scales, likeScales);
    check.shape(fc.zeroPoints, isPacked ? packed : likeScales);
    if (blocks > 1) return;

    // With one block a row, only the rank of packed zero points tells which way they run.
    bool byteForEachRow = isPacked && fc.zeroPoints.shape().size() == 3;
    auto wholeRow =
        static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(matrix.k, RT_SMALLEST_BLOCK)));
    matrix.blockSize = byteForEachRow ? wholeRow : 0;
  }

  QMoEOp op;
  Checker check;
  /// Why the format is what it is, for messages.
  std::string because;
  SmallVector<FcOperands, 3> fcs;
  /// What the attributes say of every FC.
  QuantizedMatrix common{};
  std::array<int64_t, 3> bits{};
  int64_t hidden = 0, intermediate = 0;
  bool legacyShape = false, isOrderUnstated = false;
};

} // namespace

LogicalResult refuseUnstatedOrder(Operation *qmoe, StringRef doubt) {
  Checker check(qmoe);
  check.report(doubt,
               "--weights-layout=cuda for a default CUDA export, or else --weights-layout=raw");
  return failure();
}

FailureOr<ExpertMatrices> QMoEOp::inferMatrices() { return ExpertInference(*this).infer(); }

} // namespace onnx_to_hip::onnx
