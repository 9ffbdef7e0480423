// The layers that carry a state of fixed size: a causal convolution, and linear attention.
#include "BlockLowering.h"
#include "Producers.h"

#include "onnx-to-hip/limits.h"
#include "onnx-to-hip/model.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// ONNX Runtime's, for qk_l2_norm.
constexpr float kL2Epsilon = 1e-12F;

/// A decoder makes room for a state from its type, and gives it to one layer.
bool isCarried(BlockLowering &block, Value past, Value present) {
  return past && isa<BlockArgument>(past) && block.hasOneUse(past) &&
         ShapedType::isStaticShape(shapedType(past).getShape().drop_front()) && isReturned(present);
}

struct Recurrence {
  Size batch, length;
  int64_t queryHeads = 1, keyHeads = 1, valueHeads = 1, keySize = 1, valueSize = 1;
  bool decaysByKey = false, sharesRates = false;

  int64_t outputHeads() const { return std::max(queryHeads, valueHeads); }
};

void checkHeads(Inference &check, const Recurrence &sizes) {
  for (int64_t heads : {sizes.queryHeads, sizes.keyHeads, sizes.valueHeads})
    check.inRange("a number of heads", heads, 1, RT_MAX_HEADS);
  check.inRange("the size of a key", sizes.keySize, 1, RT_MAX_RECURRENT_KEY_SIZE);
  check.inRange("the size of a value", sizes.valueSize, 1, RT_MAX_HEAD_SIZE);
  if (check.failed()) return;
  check.multipleOf("the number of value heads", sizes.valueHeads, sizes.keyHeads,
                   "those are the key heads");
  check.multipleOf("a number of heads", sizes.outputHeads(),
                   std::min(sizes.queryHeads, sizes.valueHeads),
                   "query and value heads share each other");
}

/// The decay and beta that the rule reads. The others are null.
template <typename Op>
std::pair<Operand, Operand> gatesOf(Inference &check, Op op) {
  StringRef rule = op.getUpdateRule();
  check.oneOf("update_rule", rule, {"linear", "gated", "delta", "gated_delta"});
  Operand decay{"decay", nullptr}, beta{"beta", nullptr};
  if (rule.starts_with("gated")) decay = check.required("decay", op.getDecay(), kFloatTypes);
  if (rule.ends_with("delta")) beta = check.required("beta", op.getBeta(), kFloatTypes);
  if (decay.value) check.sameType(beta, decay);
  return {decay, beta};
}

void checkPerHead(Inference &check, StringRef name, Value vector, int64_t heads) {
  check.shape(check.required(name, vector, {RT_TYPE_FLOAT32}), {Shape{heads}});
}

Recurrence measure(Inference &check, LinearAttentionOp op) {
  Operand query = check.required("query", op.getQuery(), kFloatTypes);
  Operand key = check.requiredLike("key", op.getKey(), query),
          value = check.requiredLike("value", op.getValue(), query);
  auto [decay, beta] = gatesOf(check, op);
  for (const Operand &operand : {query, key, value, decay, beta}) check.rank(operand, 3, 3);
  check.inRange("q_num_heads", op.getQNumHeads(), 1, RT_MAX_HEADS);
  check.inRange("kv_num_heads", op.getKvNumHeads(), 1, RT_MAX_HEADS);
  if (check.failed()) return {};
  Recurrence sizes{check.sizes.dimension(query.value, 0), check.sizes.dimension(query.value, 1),
                   op.getQNumHeads()};
  sizes.valueHeads = op.getKvNumHeads();
  sizes.keySize = std::max<int64_t>(check.staticSize(query, 2) / sizes.queryHeads, 1);
  sizes.keyHeads = check.staticSize(key, 2) / sizes.keySize;
  sizes.valueSize = check.staticSize(value, 2) / sizes.valueHeads;
  sizes.decaysByKey = decay.value && check.staticSize(decay, 2) != sizes.valueHeads;
  sizes.sharesRates = beta.value && check.staticSize(beta, 2) == 1;
  checkHeads(check, sizes);
  if (check.failed()) return {};
  auto hasRowsOf = [&](const Operand &operand, int64_t width) {
    check.dimensions(operand, {sizes.batch, sizes.length, width});
  };
  hasRowsOf(query, sizes.queryHeads * sizes.keySize);
  hasRowsOf(key, sizes.keyHeads * sizes.keySize);
  hasRowsOf(value, sizes.valueHeads * sizes.valueSize);
  hasRowsOf(decay, sizes.valueHeads * (sizes.decaysByKey ? sizes.keySize : 1));
  hasRowsOf(beta, sizes.sharesRates ? 1 : sizes.valueHeads);
  return sizes;
}

/// The axes that count tokens: [batch, length], or one for both.
SizeList tokenAxes(Sizes &sizes, GatedDeltaNetOp op) {
  SizeList shape = sizes.shape(op.getQuery());
  shape.pop_back_n(op.getKey() ? 2 : 1);
  return shape;
}

void measureHeads(Inference &check, GatedDeltaNetOp op, const Operand &query, Recurrence &sizes) {
  Operand key{"key", op.getKey()}, value{"value", op.getValue()},
      state{"initial_state", op.getInitialState()};
  int64_t last = query.rank() - 1;
  if (key.value) {
    sizes.queryHeads = check.staticSize(query, last - 1),
    sizes.keySize = check.staticSize(query, last);
    sizes.valueHeads = check.staticSize(value, last - 1),
    sizes.valueSize = check.staticSize(value, last);
  } else {
    sizes.valueHeads = check.staticSize(state, 1), sizes.valueSize = check.staticSize(state, 2),
    sizes.keySize = check.staticSize(state, 3);
    checkHeads(check, sizes);
    if (!check.failed())
      sizes.queryHeads = (check.staticSize(query, last) - sizes.valueHeads * sizes.valueSize) /
                         (2 * sizes.keySize);
  }
  sizes.keyHeads = sizes.queryHeads;
  checkHeads(check, sizes);
}

Recurrence measure(Inference &check, GatedDeltaNetOp op) {
  Operand query = check.required("query", op.getQuery(), kFloatTypes),
          state{"initial_state", op.getInitialState()};
  Operand key = check.optionalLike("key", op.getKey(), query),
          value = check.optionalLike("value", op.getValue(), query);
  auto [decay, beta] = gatesOf(check, op);
  check.present(key.value ? value : state);
  if (!key.value) check.absent(value, "there is no key");
  check.rank(query, key.value ? 3 : 2, key.value ? 4 : 3);
  check.type(state, {RT_TYPE_FLOAT32});
  check.rank(state, 4, 4);
  if (check.failed()) return {};
  check.rank(value, query.rank(), query.rank());
  SizeList tokens = tokenAxes(check.sizes, op);
  if (tokens.size() == 1) check.present(state);
  Recurrence sizes;
  measureHeads(check, op, query, sizes);
  if (check.failed()) return {};

  auto hasRowsOf = [&](const Operand &operand, ArrayRef<Size> row) {
    check.dimensions(operand, llvm::to_vector(llvm::concat<const Size>(tokens, row)));
  };
  sizes.batch = tokens.size() == 2 ? tokens[0] : check.sizes.dimension(state.value, 0);
  sizes.length = tokens.size() == 2
                     ? tokens[1]
                     : check.sizes.compute(Step::Div, tokens[0],
                                           check.sizes.compute(Step::Max, sizes.batch, 1));
  if (tokens.size() == 1)
    check.dimension(query, 0, check.sizes.compute(Step::Mul, sizes.batch, sizes.length));
  sizes.decaysByKey = decay.value && decay.rank() == static_cast<int64_t>(tokens.size()) + 2;
  if (!key.value)
    hasRowsOf(query, {2 * sizes.keyHeads * sizes.keySize + sizes.valueHeads * sizes.valueSize});
  hasRowsOf(key, {sizes.keyHeads, sizes.keySize});
  hasRowsOf(value, {sizes.valueHeads, sizes.valueSize});
  hasRowsOf(decay,
            ArrayRef<Size>{sizes.valueHeads, sizes.keySize}.take_front(1 + sizes.decaysByKey));
  hasRowsOf(beta, {sizes.valueHeads});
  return sizes;
}

template <typename Op>
void lowerRecurrence(BlockLowering &block, Op op, Value past, SmallVector<Argument> arguments) {
  Inference check(op, block);
  Recurrence sizes = measure(check, op);
  auto [decay, beta] = gatesOf(check, op);
  Value packed = packedSource({op.getQuery(), op.getKey(), op.getValue()},
                              {sizes.queryHeads * sizes.keySize, sizes.keyHeads * sizes.keySize,
                               sizes.valueHeads * sizes.valueSize});
  APFloat scale = op.getScale().isZero() ? APFloat(1 / std::sqrt(static_cast<float>(sizes.keySize)))
                                         : op.getScale();
  arguments.append({{"batch", block.index(sizes.batch)},
                    {"length", block.index(sizes.length)},
                    {"query_heads", sizes.queryHeads},
                    {"key_heads", sizes.keyHeads},
                    {"value_heads", sizes.valueHeads},
                    {"key_size", sizes.keySize},
                    {"value_size", sizes.valueSize},
                    {"query", packed ? packed : op.getQuery()},
                    {"key", packed ? Value() : op.getKey()},
                    {"value", packed ? Value() : op.getValue()},
                    {"decays", decay.value},
                    {"rates", beta.value},
                    {"decays_by_key", sizes.decaysByKey},
                    {"shares_rates", sizes.sharesRates},
                    {"past", past},
                    {"output", op->getResult(0)},
                    {"present", op->getResult(1)},
                    {"scale", scale}});
  bool carries = isCarried(block, past, op->getResult(1));
  auto call = block.call<hip::RecurrenceOp>(arguments);
  if (carries) block.markCarrier(call);
}

} // namespace

Results CausalConvWithStateOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kFloatTypes),
          weight = check.requiredLike("weight", getWeight(), input);
  Operand bias = check.optionalLike("bias", getBias(), input),
          past = check.optionalLike("past_state", getPastState(), input);
  check.oneOf("activation", getActivation(), {"none", "silu", "swish"});
  check.oneOf("ndim", getNdim(), {1});
  check.oneOf("channels_last", getChannelsLast(), {0, 1});
  check.oneOf("state_channels_last", getStateChannelsLast(), {-1, 0, 1});
  for (StringRef name : {"state_window", "state_length", "state_update_capacity", "input_channels",
                         "input_channel_offset"})
    if (auto given = (*this)->getAttrOfType<IntegerAttr>(name))
      check.oneOf(name, given.getInt(), {0});
  check.rank(input, 3, 3);
  check.rank(weight, 3, 3);
  int64_t channels = check.staticSize(weight, 0), taps = check.staticSize(weight, 2);
  check.inRange("the last dimension of weight", taps, 1, RT_MAX_SEQUENCE);
  if (check.failed()) return failure();
  check.inRange("dilation", getDilation(), 1, RT_MAX_SEQUENCE / taps);
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(input.value),
           state{shape[0], channels, (taps - 1) * getDilation()};
  if (hasStateChannelsLast()) std::swap(state[1], state[2]);
  check.shape(weight, {{channels, 1, taps}});
  check.dimension(input, getChannelsLast() ? 2 : 1, channels);
  check.dimensions(bias, {channels});
  check.dimensions(past, state);
  return SmallVector<Result, 1>{{input.element(), shape}, {input.element(), state}};
}

Results LinearAttentionGateOp::infer(Inference &check) {
  Operand a = check.required("a", getA(), kFloatTypes), b = check.optionalLike("b", getB(), a);
  check.rank(a, 1, RT_MAX_RANK);
  if (check.failed()) return failure();
  int64_t heads = check.staticSize(a, a.rank() - 1);
  checkPerHead(check, "dt_bias", getDtBias(), heads);
  checkPerHead(check, "decay_scale", getDecayScale(), heads);
  Result result{a.element(), check.sizes.shape(a.value)};
  check.dimensions(b, result.shape);
  return SmallVector<Result, 1>(b.value ? 2 : 1, result);
}

Results LinearAttentionOp::infer(Inference &check) {
  check.oneOf("state_window", getStateWindow(), {0});
  Recurrence sizes = measure(check, *this);
  Operand past{"past_state", getPastState()};
  SizeList state{sizes.batch, sizes.valueHeads, sizes.keySize, sizes.valueSize};
  check.type(past, kFloatTypes);
  check.dimensions(past, state);
  if (check.failed()) return failure();
  Type element = shapedType(getQuery()).getElementType();
  return SmallVector<Result, 1>{
      {element, {sizes.batch, sizes.length, sizes.outputHeads() * sizes.valueSize}},
      {past.value ? past.element() : element, state}};
}

Results GatedDeltaNetOp::infer(Inference &check) {
  check.unsupported("cu_seqlens", getCuSeqlens());
  check.unsupported("capture_count", getCaptureCount());
  check.oneOf("state_update_capacity", getStateUpdateCapacity(), {0});
  check.oneOf("gate_activation", getGateActivation(), {"none", "softplus", "qwen"});
  check.oneOf("beta_activation", getBetaActivation(), {"none", "sigmoid"});
  check.oneOf("qk_l2_norm", getQkL2Norm(), {0, 1});
  Recurrence sizes = measure(check, *this);
  if (getGateActivation() != "none") {
    checkPerHead(check, "a_log", getALog(), sizes.valueHeads);
    checkPerHead(check, "dt_bias", getDtBias(), sizes.valueHeads);
  }
  SizeList state{sizes.batch, sizes.valueHeads, sizes.valueSize, sizes.keySize};
  check.dimensions({"initial_state", getInitialState()}, state);
  if (check.failed()) return failure();
  SizeList shape = tokenAxes(check.sizes, *this);
  shape.append({sizes.valueHeads, sizes.valueSize});
  return SmallVector<Result, 1>{{shapedType(getQuery()).getElementType(), shape},
                                {Float32Type::get(getContext()), state}};
}

void CausalConvWithStateOp::lower(BlockLowering &block) {
  ArrayRef<int64_t> weight = shapedType(getWeight()).getShape();
  bool carries = isCarried(block, getPastState(), getPresentState());
  auto call = block.call<hip::ConvolutionOp>(
      {{"batch", block.index(block.dimension(getInput(), 0))},
       {"length", block.index(block.dimension(getInput(), getChannelsLast() ? 1 : 2))},
       {"channels", weight[0]},
       {"taps", weight[2]},
       {"dilation", getDilation()},
       {"input", getInput()},
       {"weights", getWeight()},
       {"bias", getBias()},
       {"past", getPastState()},
       {"output", getOutput()},
       {"present", getPresentState()},
       {"channels_last", getChannelsLast() == 1},
       {"state_channels_last", hasStateChannelsLast()},
       {"applies_silu", getActivation() != "none"}});
  if (carries) block.markCarrier(call);
}

void LinearAttentionGateOp::lower(BlockLowering &block) {
  Value sum = block.map(hip::MapFunction::Add,
                        {block.cast(getA(), block.builder.getF32Type()), getDtBias()});
  Value decay = block.map(hip::MapFunction::Mul,
                          {block.map(hip::MapFunction::Softplus, sum), getDecayScale()});
  block.view(getDecay(), block.cast(decay, shapedType(getA()).getElementType()));
  if (!getBeta().use_empty()) block.map(hip::MapFunction::Sigmoid, getB(), getBeta());
}

void LinearAttentionOp::lower(BlockLowering &block) {
  lowerRecurrence(block, *this, getPastState(),
                  {{"decay_gains", getOwnDecayScale()},
                   {"decay_biases", getOwnDtBias()},
                   {"normalizes", getOwnNormalizes()},
                   {"rates_are_logits", getOwnBetaIsLogit()}});
}

void GatedDeltaNetOp::lower(BlockLowering &block) {
  SmallVector<Argument> arguments{{"normalizes", getQkL2Norm() == 1},
                                  {"epsilon", APFloat(kL2Epsilon)},
                                  {"rates_are_logits", getBetaActivation() == "sigmoid"},
                                  {"values_come_first", true}};
  if (getGateActivation() != "none")
    arguments.append({{"decay_gains", getALog()},
                      {"decay_biases", getDtBias()},
                      {"gains_are_logarithms", true}});
  lowerRecurrence(block, *this, getInitialState(), arguments);
}

} // namespace onnx_to_hip::onnx
