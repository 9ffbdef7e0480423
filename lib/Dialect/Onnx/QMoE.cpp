// What com.microsoft::QMoE accepts, and how its sizes follow from its operands.
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "../Checker.h"
#include "onnx-to-hip/limits.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

struct FcOperands {
  FcOperands(const std::string &fc, Value weights, Value scales, Value bias, Value zeroPoints)
      : weights{fc + "_experts_weights", weights}, scales{fc + "_scales", scales},
        bias{fc + "_experts_bias", bias}, zeroPoints{fc + "_zero_points", zeroPoints} {}

  Operand weights, scales, bias, zeroPoints;
};

void checkAttributes(Checker &check, QMoEOp op) {
  check.equals("quant_type", op.getQuantType(), "int");
  check.oneOf("expert_weight_bits", op.getExpertWeightBits(), {4});
  check.equals("activation_type", op.getActivationType(), "swiglu");
  check.oneOf("swiglu_fusion", op.getSwigluFusion(), {0, 1, 2});
  check.oneOf("normalize_routing_weights", op.getNormalizeRoutingWeights(), {0, 1});
  check.oneOf("use_sparse_mixer", op.getUseSparseMixer(), {0});
  check.oneOf("weights_prepacked", op.getWeightsPrepacked(), {-1, 0, 1});
  if (op.getBlockSize() != 0 && op.getBlockSize() != -1)
    check.blockSize("block_size", op.getBlockSize());
  check.swiglu(op.getActivationAlpha(), op.getActivationBeta(), op.getSwigluLimit());
}

void checkUnsupportedOperands(Checker &check, QMoEOp op) {
  FcOperands fc3("fc3", op.getFc3ExpertsWeights(), op.getFc3Scales(), op.getFc3ExpertsBias(),
                 op.getFc3ZeroPoints());
  for (const Operand &operand : {fc3.weights, fc3.scales, fc3.bias, fc3.zeroPoints})
    check.absent(operand, "FC3");
  check.absent({"router_weights", op.getRouterWeights()}, "routing weights as an input");
  for (const Operand &operand : {Operand{"fc1_global_scale", op.getFc1GlobalScale()},
                                 Operand{"fc2_global_scale", op.getFc2GlobalScale()},
                                 Operand{"fc1_act_scale", op.getFc1ActScale()},
                                 Operand{"fc2_act_scale", op.getFc2ActScale()},
                                 Operand{"fc1_act_block_scale", op.getFc1ActBlockScale()},
                                 Operand{"fc2_act_block_scale", op.getFc2ActBlockScale()}})
    check.absent(operand, "float weight formats");
}

void checkTypesAndRanks(Checker &check, const FcOperands &fc) {
  check.present(fc.weights);
  check.present(fc.scales);
  check.type(fc.weights, {RT_TYPE_UINT8});
  check.type(fc.scales, {RT_TYPE_FLOAT16});
  check.type(fc.bias, {RT_TYPE_FLOAT16});
  check.type(fc.zeroPoints, {RT_TYPE_UINT8, RT_TYPE_FLOAT16});
  check.rank(fc.weights, 3, 3);
  check.rank(fc.scales, 2, 3);
  check.staticShape(fc.weights);
  check.staticShape(fc.scales);
}

/// Prepacking permutes the codes and leaves no trace in the model. CUDA exports do it by default,
/// and they are also the ones that declare the legacy shape.
void checkWeightsAreRaw(Checker &check, QMoEOp op, bool legacyShape) {
  if (op.getWeightsPrepacked() == 0) return;
  StringRef remedy = "raw weights, as this version cannot read prepacked ones: export the model "
                     "with weights_prepacked=0";
  if (op.getWeightsPrepacked() == 1) return check.report("weights_prepacked is 1", remedy);

  auto module = op->getParentOfType<ModuleOp>();
  auto stated = module ? module->getAttrOfType<StringAttr>(kWeightsLayoutAttr) : nullptr;
  if (stated && stated != "raw") check.report("--weights-layout is " + stated.strref(), remedy);
  if (!stated && legacyShape)
    check.report("the weights have the legacy shape [E, K, N/2], in which CUDA exports store them "
                 "prepacked",
                 remedy + ", or pass --weights-layout=raw if you know that these are raw");
}

/// The block size that the scales have, or 0 for one scale a row.
int64_t inferBlockSize(Checker &check, const FcOperands &fc, QuantizedMatrix matrix,
                       int64_t stated) {
  ArrayRef<int64_t> shape = fc.scales.shape();
  if (shape.size() == 2) return 0;
  if (stated > 0) return stated;
  int64_t blocks = shape[2];
  if (blocks <= 1) return 0;
  matrix.blockSize =
      static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeilSigned(matrix.k, blocks)));
  if (matrix.blockSize < kSmallestBlockSize || matrix.blocks() != blocks)
    check.report(fc.scales.name + " has " + Twine(blocks) + " blocks for K = " + Twine(matrix.k),
                 "a count that a power of two from 16 gives as block size");
  return matrix.blockSize;
}

/// Checks the tensors beside the weights, and settles the matrix's block size.
void checkQuantization(Checker &check, const FcOperands &fc, int64_t statedBlockSize,
                       QuantizedMatrix &matrix) {
  matrix.blockSize = inferBlockSize(check, fc, matrix, statedBlockSize);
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
  check.shape(fc.bias, {{experts, n}});
  if (blocks > 1) return;

  // With one block a row, only the rank of packed zero points tells which way they run.
  bool byteForEachRow = isPacked && fc.zeroPoints.shape().size() == 3;
  auto wholeRow = static_cast<int64_t>(llvm::PowerOf2Ceil(std::max(matrix.k, kSmallestBlockSize)));
  matrix.blockSize = byteForEachRow ? wholeRow : 0;
}

} // namespace

FailureOr<ExpertMatrices> QMoEOp::inferMatrices() {
  Checker check(*this);
  Operand input{"input", getInput()};
  FcOperands fc1("fc1", getFc1ExpertsWeights(), getFc1Scales(), getFc1ExpertsBias(),
                 getFc1ZeroPoints());
  FcOperands fc2("fc2", getFc2ExpertsWeights(), getFc2Scales(), getFc2ExpertsBias(),
                 getFc2ZeroPoints());
  check.present(input);
  check.type(input, {RT_TYPE_FLOAT16});
  check.rank(input, 2, 3);
  checkTypesAndRanks(check, fc1);
  checkTypesAndRanks(check, fc2);
  if (check.failed()) return failure();

  int64_t hidden = input.shape().back();
  if (ShapedType::isDynamic(hidden)) hidden = fc2.scales.shape()[1];
  ArrayRef<int64_t> declared = fc2.weights.shape();
  for (int64_t size : declared.drop_front())
    check.inRange("a dimension of " + fc2.weights.name, size, 1, RT_MAX_MATRIX_SIDE);
  if (check.failed()) return failure();

  // FC2 is [E, H, I/2], or [E, I, H/2] in the legacy shape. If H = I, it takes FC1 to tell.
  int64_t bits = getExpertWeightBits(), experts = declared[0];
  int64_t rows = declared[1], codesInRow = declared[2] * 8 / bits;
  if (rows != hidden && codesInRow != hidden)
    return check.refuse(fc2.weights.name + " has shape " + shapeText(declared),
                        "[E, " + Twine(hidden) + ", I/2], as the hidden size is " + Twine(hidden));
  bool legacyShape = rows != hidden || (codesInRow == hidden && fc1.weights.shape()[1] == hidden);
  int64_t intermediate = legacyShape ? rows : codesInRow;
  checkWeightsAreRaw(check, *this, legacyShape);

  auto inferMatrix = [&](const FcOperands &fc, int64_t n, int64_t k) {
    QuantizedMatrix matrix{experts, n, k, bits, /*blockSize=*/0, /*paddedRows=*/false};
    check.matrix(fc.weights.name, matrix);
    if (check.failed()) return matrix;
    check.shape(fc.weights, {legacyShape ? Shape{experts, k, matrix.packedBytes(n)}
                                         : Shape{experts, n, matrix.packedBytes(k)}});
    checkQuantization(check, fc, getBlockSize(), matrix);
    return matrix;
  };
  ExpertMatrices matrices{inferMatrix(fc1, 2 * intermediate, hidden),
                          inferMatrix(fc2, hidden, intermediate)};
  if (check.failed()) return failure();
  return matrices;
}

FailureOr<SmallVector<Type>> QMoEOp::inferResultTypes() {
  Checker check(*this);
  checkAttributes(check, *this);
  checkUnsupportedOperands(check, *this);
  if (check.failed()) return failure();
  FailureOr<ExpertMatrices> matrices = inferMatrices();
  if (failed(matrices)) return failure();

  Operand input{"input", getInput()}, logits{"router_probs", getRouterProbs()};
  check.present(logits);
  check.routing(input, logits, matrices->fc1, "k", getK());
  if (check.failed()) return failure();
  return SmallVector<Type>{getInput().getType()};
}

} // namespace onnx_to_hip::onnx
