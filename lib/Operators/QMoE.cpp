// com.microsoft::QMoE, but for the checks of its FCs, which are in QMoEWeights.cpp.
#include "BlockLowering.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

void checkActivation(Checker &check, QMoEOp op) {
  check.oneOf("activation_type", op.getActivationType(),
              {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"});
  check.oneOf("swiglu_fusion", op.getSwigluFusion(), {0, 1, 2});
  check.oneOf("swiglu_limit_after_activation", op.getSwigluLimitAfterActivation(), {0, 1});
  if (op.isGeglu()) check.oneOf("swiglu_fusion, with geglu,", op.getSwigluFusion(), {1, 2});
  if (op.isSwiglu())
    check.swiglu(op.getActivationAlpha(), op.getActivationBeta(), op.getSwigluLimit());
  if ((op.isSwiglu() || op.isGeglu()) && op.getSwigluFusion() != 0)
    check.absent({"fc3_experts_weights", op.getFc3ExpertsWeights()},
                 "swiglu_fusion is " + Twine(op.getSwigluFusion()));
}

void checkRouting(Inference &check, QMoEOp op, const QuantizedMatrix &fc1) {
  Operand logits{"router_probs", op.getRouterProbs()};
  check.oneOf("normalize_routing_weights", op.getNormalizeRoutingWeights(), {0, 1});
  check.oneOf("use_sparse_mixer", op.getUseSparseMixer(), {0, 1});
  check.present(logits);
  check.routing({"input", op.getInput()}, logits, op.getRouterWeights(), fc1, "k", op.getK(),
                op.mixesSparsely());
  if (check.failed()) return;
  Size tokens = check.countRows({"input", op.getInput()}, fc1.k);
  for (const Operand &operand : {logits, Operand{"router_weights", op.getRouterWeights()}})
    if (operand.value)
      check.equal("the row count of " + describe(operand), check.countRows(operand, fc1.count),
                  tokens);
}

/// Activations are never quantized, so these are only checked.
void checkActivationScales(Checker &check, QMoEOp op, int64_t experts) {
  auto checkOne = [&](const Operand &operand, rt_type type) {
    if (op.getQuantType() != "wfp4afp8")
      check.absent(operand, "quant_type is '" + op.getQuantType() + "'");
    check.type(operand, {type});
    if (type == RT_TYPE_FLOAT32) check.shape(operand, {Shape{1}, Shape{experts}});
  };
  checkOne({"fc1_act_scale", op.getFc1ActScale()}, RT_TYPE_FLOAT32);
  checkOne({"fc2_act_scale", op.getFc2ActScale()}, RT_TYPE_FLOAT32);
  checkOne({"fc1_act_block_scale", op.getFc1ActBlockScale()}, RT_TYPE_FLOAT8E8M0);
  checkOne({"fc2_act_block_scale", op.getFc2ActBlockScale()}, RT_TYPE_FLOAT8E8M0);
}

hip::Activation activationOf(QMoEOp op) {
  std::string name = op.getActivationType().str();
  if (op.fusesGateAndUp()) name += op.getSwigluFusion() == 2 ? "_halves" : "_interleaved";
  return hip::symbolizeActivation(name).value_or(hip::Activation::SwigluFc3);
}

Attribute codeTypeAttr(Builder &builder, rt_type type) {
  if (type == RT_TYPE_FLOAT4E2M1) return TypeAttr::get(builder.getType<Float4E2M1FNType>());
  if (type == RT_TYPE_FLOAT8E4M3FN) return TypeAttr::get(builder.getType<Float8E4M3FNType>());
  return nullptr;
}

} // namespace

Results QMoEOp::infer(Inference &check) {
  Operand input{"input", getInput()};
  checkActivation(check, *this);
  check.present(input);
  check.type(input, kFloatTypes);
  check.rank(input, 2, 3);
  if (check.failed()) return failure();
  FailureOr<ExpertMatrices> matrices = inferMatrices();
  if (failed(matrices)) return failure();

  for (const Operand &weights : {Operand{"fc1_experts_weights", getFc1ExpertsWeights()},
                                 Operand{"fc2_experts_weights", getFc2ExpertsWeights()},
                                 Operand{"fc3_experts_weights", getFc3ExpertsWeights()}})
    check.loadedAsConstant(weights, matrices->order);
  checkActivationScales(check, *this, matrices->fcs.front().count);
  checkRouting(check, *this, matrices->fcs.front());
  if (check.failed()) return failure();
  return only({input.element(), check.sizes.shape(input.value)});
}

void QMoEOp::lower(BlockLowering &block) {
  ExpertMatrices matrices = *inferMatrices();
  const QuantizedMatrix &fc1 = matrices.fcs[0];
  auto forSwiglu = [&](const APFloat &stated, float otherwise) {
    return isSwiglu() ? stated : APFloat(otherwise);
  };
  SmallVector<Argument> arguments{
      {"tokens", block.countRows(getInput())},
      {"input", getInput()},
      {"router_logits", getRouterProbs()},
      {"router_weights", getRouterWeights()},
      {"output", getOutput()},
      {"experts", fc1.count},
      {"hidden_size", fc1.k},
      {"intermediate_size", matrices.fcs[1].k},
      {"bits", fc1.bits},
      {"code_type", codeTypeAttr(block.builder, fc1.codeType)},
      {"top_k", getK()},
      {"normalize_routing_weights", block.builder.getBoolAttr(getNormalizeRoutingWeights() == 1)},
      {"use_sparse_mixer", mixesSparsely()},
      {"activation", hip::ActivationAttr::get(getContext(), activationOf(*this))},
      {"activation_alpha", forSwiglu(getActivationAlpha(), 1)},
      {"activation_beta", forSwiglu(getActivationBeta(), 0)},
      {"swiglu_limit", forSwiglu(getSwigluLimit(), INFINITY)},
      {"swiglu_limit_after_activation", isSwiglu() && getSwigluLimitAfterActivation()},
      {"router_weights_epsilon", getOwnRouterWeightsEpsilonAttr()}};
  for (auto [index, matrix, fc] : llvm::enumerate(matrices.fcs, matrices.operands)) {
    std::string prefix = "fc" + std::to_string(index + 1) + "_";
    arguments.append(
        {{prefix + "weights", block.loaded(fc.weights, matrices.order.kind, matrix)},
         {prefix + "scales", fc.scales},
         {prefix + "zero_points", fc.zeroPoints},
         {prefix + "bias", fc.bias},
         {prefix + "global_scales", matrix.hasGlobalScales() ? fc.globalScale : Value()},
         {prefix + "block_size", matrix.blockSize},
         {prefix + "zp_elem_size", zeroPointElemSize(fc.zeroPoints)}});
    if (matrix.bits != fc1.bits) arguments.push_back({prefix + "bits", matrix.bits});
  }
  block.call<hip::QMoEOp>(arguments);
}

} // namespace onnx_to_hip::onnx
