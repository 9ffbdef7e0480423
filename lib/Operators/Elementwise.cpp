// The rows of elementwise.def, and the operators that are made of them.
#include "BlockLowering.h"
#include "Producers.h"

#include "tables/calls.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// These numbers are sizes as a rule, and one that wrapped around could pass for a valid size.
void checkOverflow(Inference &check, Step step, Size left, Size right, Type element) {
  unsigned bits = element.getIntOrFloatBitWidth();
  if (!left.known || !right.known)
    return check.sizes.requireFitAtRunTime("the result", step, left, right, bits);
  int64_t a = *left.known, b = *right.known;
  std::optional<int64_t> exact = llvm::checkedMul(a, b);
  if (step != Step::Mul)
    exact = step == Step::Add ? llvm::checkedAdd(a, b) : llvm::checkedSub(a, b);
  if (!exact || !llvm::isIntN(bits, *exact))
    check.report("the result for " + Twine(a) + " and " + Twine(b) + " overflows",
                 "one that fits " + typeName(element));
}

/// A known number wraps around, as on the device. A dynamic one is a size, so it must fit.
std::optional<SizeList> castOnHost(Sizes &sizes, const Operand &input, Type target) {
  if (!llvm::is_contained(kIndexTypes, runtimeType(target))) return std::nullopt;
  std::optional<SizeList> contents = sizes.contents(input.value);
  unsigned bits = target.getIntOrFloatBitWidth();
  if (contents && bits < input.element().getIntOrFloatBitWidth())
    for (Size size : *contents)
      if (!size.known) sizes.requireFitAtRunTime("the result", Step::Add, size, 0, bits);
  return contents;
}

std::optional<SizeList> computeOnHost(Inference &check, rt_map_function function, const Operand &a,
                                      const Operand &b) {
  constexpr std::pair<rt_map_function, Step> kSteps[] = {{RT_MAP_Add, Step::Add},
                                                         {RT_MAP_Sub, Step::Sub},
                                                         {RT_MAP_Mul, Step::Mul},
                                                         {RT_MAP_Div, Step::Div}};
  const auto *row = llvm::find_if(kSteps, [&](auto each) { return each.first == function; });
  if (row == std::end(kSteps) || check.failed()) return std::nullopt;
  std::optional<SizeList> as = check.sizes.contents(a.value), bs = check.sizes.contents(b.value);
  if (!as || !bs) return std::nullopt;
  bool divides = row->second == Step::Div;
  if (divides && llvm::any_of(*bs, [](Size size) { return size.known.value_or(0) < 1; }))
    return std::nullopt;
  SizeList contents;
  for (size_t i = 0; i < (as->size() == 1 ? bs : as)->size(); ++i) {
    Size x = (*as)[i % as->size()], y = (*bs)[i % bs->size()];
    if (!divides) checkOverflow(check, row->second, x, y, a.element());
    contents.push_back(check.sizes.compute(row->second, x, y));
  }
  return contents;
}

ArrayRef<rt_type> operandTypes(rt_map_signature signature) {
  if (signature == RT_MAP_OF_Floats) return kFloatTypes;
  if (signature == RT_MAP_OF_Numbers) return kNumberTypes;
  return signature == RT_MAP_OF_Bools ? ArrayRef(kValueTypes).take_back() : kValueTypes;
}

/// mobius adds DeepSeek's float16 routing bias to float32 scores. Widening it is the only reading.
bool isNarrowConstant(Value b, Value a) {
  return a && producer<ConstantOp>(b) && runtimeTypeOf(a) == RT_TYPE_FLOAT32 &&
         llvm::is_contained({RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16}, runtimeTypeOf(b));
}

/// A row of elementwise.def. Shapes take a few of them, which the host then computes.
Results inferElementwise(Inference &check, rt_map_function function, ArrayRef<Value> inputs) {
  const rt_map_traits &traits = rt_map_functions[function];
  Operand a = check.required(traits.inputs == 1 ? "X" : "A", inputs.front(),
                             operandTypes(traits.signature));
  Operand b{"B", inputs.back()};
  if (!isNarrowConstant(b.value, a.value)) b = check.requiredLike("B", b.value, a);
  if (check.failed()) return failure();
  Type element = traits.signature == RT_MAP_OF_Compares ? IntegerType::get(a.value.getContext(), 1)
                                                        : a.element();
  SizeList shape = check.broadcast({a, b});
  return only({element, shape, computeOnHost(check, function, a, b)});
}

Results inferExtreme(Inference &check, ValueRange inputs) {
  if (inputs.empty()) return check.refuse("there are no inputs", "at least one");
  SmallVector<Operand> operands{check.required("input 0", inputs.front(), kNumberTypes)};
  for (Value input : inputs.drop_front())
    operands.push_back(
        check.requiredLike("input " + std::to_string(operands.size()), input, operands.front()));
  if (check.failed()) return failure();
  return only({operands.front().element(), check.broadcast(operands)});
}

/// Applies each function in turn, to the result so far and its operand if that is present.
void lowerChain(BlockLowering &block, Value first,
                ArrayRef<std::pair<hip::MapFunction, Value>> steps, Value result) {
  for (auto [function, operand] : steps)
    if (operand)
      first = block.map(function, {first, operand},
                        block.empty(shapedType(result).getElementType(), block.shape(result)));
  block.view(result, first);
}

void lowerExtreme(BlockLowering &block, hip::MapFunction function, ValueRange inputs,
                  Value result) {
  lowerChain(block, inputs.front(),
             llvm::map_to_vector(inputs.drop_front(),
                                 [&](Value input) { return std::pair(function, input); }),
             result);
}

void lowerElementwise(BlockLowering &block, hip::MapFunction function, Operation *node) {
  SmallVector<Value> operands(node->getOperands());
  if (operands.size() == 2 && isNarrowConstant(operands[1], operands[0]))
    operands[1] = block.cast(operands[1], block.builder.getF32Type());
  block.map(function, operands, node->getResult(0));
}

} // namespace

#define INPUTS_1 {getX()}
#define INPUTS_2 {getA(), getB()}
#define OWN_SCHEMA(...)
#define ELEMENTWISE(Name, name, inputs, ...)                                                       \
  void Name##Op::lower(BlockLowering &block) {                                                     \
    lowerElementwise(block, hip::MapFunction::Name, *this);                                        \
  }                                                                                                \
  Results Name##Op::infer(Inference &check) {                                                      \
    return inferElementwise(check, RT_MAP_##Name, INPUTS_##inputs);                                \
  }
#include "tables/elementwise.def"

Results GatedAddOp::infer(Inference &check) {
  Operand x = check.required("X", getX(), kFloatTypes), y = check.requiredLike("Y", getY(), x);
  Operand gate = check.requiredLike("gate", getGate(), x);
  check.unsupported("gate_weight", getGateWeight());
  if (check.failed()) return failure();
  return only({x.element(), check.broadcast({x, y, gate})});
}

Results CastOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kValueTypes);
  if (check.failed()) return failure();
  if (Type target = elementTypeOf(getTo(), getContext()))
    return only({target, check.sizes.shape(input.value), castOnHost(check.sizes, input, target)});
  return check.refuse("to is " + Twine(getTo()),
                      "1 (float32), 6 (int32), 7 (int64), 9 (bool), 10 (float16) or 16 (bfloat16)");
}

Results GeluOp::infer(Inference &check) {
  check.oneOf("approximate", getApproximate(), {"none", "tanh"});
  return inferElementwise(check, RT_MAP_Gelu, {getX()});
}

Results MaxOp::infer(Inference &check) { return inferExtreme(check, getInputs()); }
Results MinOp::infer(Inference &check) { return inferExtreme(check, getInputs()); }

Results ClipOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kNumberTypes);
  for (const Operand &bound :
       {check.optionalLike("min", getMin(), input), check.optionalLike("max", getMax(), input)}) {
    check.elementCount(bound, 1);
    if (!check.failed()) check.rank(bound, 0, input.rank());
  }
  if (check.failed()) return failure();
  return only({input.element(), check.sizes.shape(input.value)});
}

Results WhereOp::infer(Inference &check) {
  Operand condition = check.required("condition", getCondition(), {RT_TYPE_BOOL});
  Operand x = check.required("X", getX(), kValueTypes), y = check.requiredLike("Y", getY(), x);
  if (check.failed()) return failure();
  return only({x.element(), check.broadcast({condition, x, y})});
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : nullptr;
}

void GatedAddOp::lower(BlockLowering &block) {
  lowerElementwise(block, hip::MapFunction::GatedAdd, *this);
}
void CastOp::lower(BlockLowering &block) { lowerElementwise(block, hip::MapFunction::Cast, *this); }
void WhereOp::lower(BlockLowering &block) {
  lowerElementwise(block, hip::MapFunction::Where, *this);
}

void GeluOp::lower(BlockLowering &block) {
  lowerElementwise(block,
                   getApproximate() == "tanh" ? hip::MapFunction::GeluTanh : hip::MapFunction::Gelu,
                   *this);
}

void MaxOp::lower(BlockLowering &block) {
  lowerExtreme(block, hip::MapFunction::Max, getInputs(), getY());
}
void MinOp::lower(BlockLowering &block) {
  lowerExtreme(block, hip::MapFunction::Min, getInputs(), getY());
}

void ClipOp::lower(BlockLowering &block) {
  lowerChain(block, getInput(),
             {{hip::MapFunction::Max, getMin()}, {hip::MapFunction::Min, getMax()}}, getOutput());
}

} // namespace onnx_to_hip::onnx
