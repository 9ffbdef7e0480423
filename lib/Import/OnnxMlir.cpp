#include "OnnxMlir.h"

#include "TensorReader.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

using ProtoAttribute = proto::AttributeProto;

/// What onnx-mlir adds to the attributes of a node.
constexpr StringLiteral kAnnotations[] = {
    "onnx_node_name",      "function_name",    "domain_name", "output_element_type",
    "shape_infer_pattern", "inputs_for_infer", "ResultNames"};

/// `onnx.Constant dense<1> : tensor<i64>` or `onnx.Constant {value_int = 1} : tensor<i64>`.
ParseResult parseConstant(OpAsmParser &parser, OperationState &state) {
  Attribute attribute;
  if (parser.parseAttribute(attribute)) return failure();
  if (auto attributes = dyn_cast<DictionaryAttr>(attribute)) {
    state.addAttributes(attributes.getValue());
    return parser.parseColonType(state.types.emplace_back());
  }
  auto value = dyn_cast<ElementsAttr>(attribute);
  if (!value) return parser.emitError(parser.getNameLoc(), "expected elements or attributes");
  state.addAttribute("value", value);
  state.addTypes(value.getType());
  return success();
}

ParseResult parseReturn(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseOperandList(operands) || parser.parseOptionalColonTypeList(types) ||
                 parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands));
}

/// Takes any op in the generic form, and the two that onnx-mlir prints in forms of their own. It
/// has the name of our dialect, so it needs a context of its own.
struct OnnxMlirDialect final : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OnnxMlirDialect)

  explicit OnnxMlirDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<OnnxMlirDialect>()) {
    allowUnknownOperations();
  }

  static StringRef getDialectNamespace() { return "onnx"; }

  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override {
    if (name == "onnx.Constant") return ParseOpHook(parseConstant);
    if (name == "onnx.Return") return ParseOpHook(parseReturn);
    return std::nullopt;
  }
};

/// Newer versions print those of the schema apart, between angle brackets.
NamedAttrList attributesOf(Operation *op) {
  NamedAttrList attributes(op->getAttrs());
  if (auto properties = dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    attributes.append(properties.getValue());
  return attributes;
}

StringRef stringIn(const NamedAttrList &attributes, StringRef name) {
  auto text = dyn_cast_if_present<StringAttr>(attributes.get(name));
  return text ? text.strref() : StringRef();
}

/// ONNX's number for the type, or 0.
int32_t dataType(Type element) {
  constexpr int32_t kTypeCount = 32;
  for (int32_t type = 1; type < kTypeCount; ++type)
    if (elementType(type, element.getContext()) == element) return type;
  return 0;
}

void declare(proto::ValueInfoProto &info, const std::string &name, Type type) {
  info.set_name(name);
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked) return;
  proto::TypeProto::Tensor &tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(dataType(ranked.getElementType()));
  proto::TensorShapeProto &shape = *tensor.mutable_shape();
  for (int64_t size : ranked.getShape())
    shape.add_dim()->set_dim_value(std::max<int64_t>(size, -1));
}

LogicalResult translateTensor(ElementsAttr value, proto::TensorProto &tensor) {
  ShapedType type = value.getShapedType();
  tensor.set_data_type(dataType(type.getElementType()));
  for (int64_t size : type.getShape()) tensor.add_dims(size);
  // The importer refuses the type, if the tensor is needed.
  if (!tensor.data_type()) return success();
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(value) ||
      staticBytes(type).value_or(INT64_MAX) > INT32_MAX)
    return failure();
  tensor.set_raw_data(packedBytes(value));
  return success();
}

/// Nothing unless it is an integer that fits int64. `true` is 1.
std::optional<int64_t> integerIn(Attribute attribute) {
  auto number = dyn_cast<IntegerAttr>(attribute);
  if (!number) return std::nullopt;
  APInt bits = number.getValue();
  bool isUnsigned = number.getType().isUnsignedInteger() || bits.getBitWidth() <= 1;
  return (isUnsigned ? bits.zext(bits.getBitWidth() + 1) : bits).trySExtValue();
}

/// One of another kind keeps only its name, by which the importer refuses it.
LogicalResult translateAttribute(NamedAttribute named, ProtoAttribute &attribute) {
  attribute.set_name(named.getName().str());
  Attribute value = named.getValue();
  if (std::optional<int64_t> number = integerIn(value)) {
    attribute.set_type(ProtoAttribute::INT);
    attribute.set_i(*number);
  } else if (auto type = dyn_cast<TypeAttr>(value)) {
    attribute.set_type(ProtoAttribute::INT);
    attribute.set_i(dataType(type.getValue()));
  } else if (auto real = dyn_cast<FloatAttr>(value)) {
    attribute.set_type(ProtoAttribute::FLOAT);
    attribute.set_f(static_cast<float>(real.getValueAsDouble()));
  } else if (auto text = dyn_cast<StringAttr>(value)) {
    attribute.set_type(ProtoAttribute::STRING);
    attribute.set_s(text.str());
  } else if (auto list = dyn_cast<ArrayAttr>(value)) {
    for (Attribute element : list) {
      if (std::optional<int64_t> number = integerIn(element)) attribute.add_ints(*number);
      if (auto real = dyn_cast<FloatAttr>(element))
        attribute.add_floats(static_cast<float>(real.getValueAsDouble()));
    }
    auto count = static_cast<int>(list.size());
    if (attribute.floats_size() == count && (count > 0 || named.getName() == "value_floats"))
      attribute.set_type(ProtoAttribute::FLOATS);
    else if (attribute.ints_size() == count)
      attribute.set_type(ProtoAttribute::INTS);
  } else if (auto elements = dyn_cast<ElementsAttr>(value)) {
    attribute.set_type(ProtoAttribute::TENSOR);
    return translateTensor(elements, *attribute.mutable_t());
  }
  return success();
}

class GraphWriter {
public:
  GraphWriter(func::FuncOp function, proto::GraphProto &graph) : function(function), graph(graph) {}

  LogicalResult write() {
    Block &body = function.front();
    for (BlockArgument argument : body.getArguments()) {
      unsigned index = argument.getArgNumber();
      names[argument] = nameOfPort(function.getArgAttrsAttr(), "input", index);
      declare(*graph.add_input(), nameOf(argument), argument.getType());
    }
    for (Operation &op : body) {
      StringRef name = op.getName().getStringRef();
      if (name == "onnx.Return" || name == "func.return")
        writeOutputs(op.getOperands());
      else if (name != "onnx.NoValue" && failed(writeNode(&op)))
        return failure();
    }
    return success();
  }

private:
  /// Older versions list the names on the function.
  std::string nameOfPort(ArrayAttr ports, StringRef kind, unsigned index) {
    auto at = [&](ArrayAttr list) { return list && index < list.size() ? list[index] : nullptr; };
    auto own = dyn_cast_if_present<DictionaryAttr>(at(ports));
    Attribute name = own ? own.get(kTensorNameAttr) : nullptr;
    if (!name) name = at(function->getAttrOfType<ArrayAttr>((kind + "_names").str()));
    return portName(name, kind, index);
  }

  std::string nameOf(Value value) {
    if (isa<NoneType>(value.getType())) return "";
    auto [entry, isNew] = names.try_emplace(value);
    if (isNew) entry->second = "%" + std::to_string(unnamedCount++);
    return entry->second;
  }

  void writeOutputs(ValueRange outputs) {
    for (auto [index, value] : llvm::enumerate(outputs)) {
      std::string name = nameOfPort(function.getResAttrsAttr(), "output", index);
      graph.add_output()->set_name(name);
      if (name == nameOf(value)) continue;
      proto::NodeProto &node = *graph.add_node();
      node.set_op_type("Identity");
      node.add_input(nameOf(value));
      node.add_output(name);
    }
  }

  LogicalResult writeNode(Operation *op) {
    NamedAttrList attributes = attributesOf(op);
    StringRef type = op->getName().stripDialect();
    if (type == "Custom") type = stringIn(attributes, "function_name");
    proto::NodeProto &node = *graph.add_node();
    node.set_op_type(type == "RMSLayerNormalization" ? "SimplifiedLayerNormalization" : type.str());
    node.set_domain(stringIn(attributes, "domain_name").str());
    node.set_name(stringIn(attributes, "onnx_node_name").str());
    if (node.name().empty()) {
      if (auto named = op->getLoc()->findInstanceOf<NameLoc>())
        node.set_name(named.getName().str());
      else if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
        node.set_name((type + " at line " + Twine(place.getLine())).str());
    }

    for (Value operand : op->getOperands()) node.add_input(nameOf(operand));
    for (Value result : op->getResults()) {
      node.add_output(nameOf(result));
      declare(*graph.add_value_info(), nameOf(result), result.getType());
    }
    for (NamedAttribute attribute : attributes) {
      StringRef name = attribute.getName();
      if (llvm::is_contained(kAnnotations, name) || name.contains('.')) continue;
      if (failed(countSplat(attribute.getValue(), op->getLoc()))) return failure();
      if (failed(translateAttribute(attribute, *node.add_attribute())))
        return emitError(op->getLoc(), "expected '" + name + "' to be dense, and under 2 GiB");
    }
    return success();
  }

  /// A value that several constants share is copied for each, so it counts like a splat.
  LogicalResult countSplat(Attribute attribute, Location loc) {
    auto value = dyn_cast<ElementsAttr>(attribute);
    if (!value || !dataType(value.getElementType()) ||
        (!isa<SplatElementsAttr>(value) && seenValues.insert(value).second))
      return success();
    int64_t bytes = staticBytes(value.getShapedType()).value_or(INT64_MAX);
    splatBytes += std::min(bytes, INT64_MAX - splatBytes);
    return checkAtMost(loc, "the size in bytes of the splat constants so far", splatBytes,
                       kMaxSplatBytes);
  }

  func::FuncOp function;
  proto::GraphProto &graph;
  DenseMap<Value, std::string> names;
  int unnamedCount = 0;
  DenseSet<Attribute> seenValues;
  int64_t splatBytes = 0;
};

/// The one that onnx.EntryPoint names, or else the only one.
func::FuncOp findEntry(ModuleOp module) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  for (Operation &op : *module.getBody()) {
    if (op.getName().getStringRef() != "onnx.EntryPoint") continue;
    auto entry = dyn_cast_if_present<FlatSymbolRefAttr>(attributesOf(&op).get("func"));
    llvm::erase_if(functions, [&](func::FuncOp function) {
      return !entry || function.getSymNameAttr() != entry.getAttr();
    });
  }
  return functions.size() == 1 ? functions.front() : nullptr;
}

} // namespace

bool isOnnxMlir(StringRef text) {
  // The first op tells: we print none in the generic form, and each constant with a name.
  constexpr StringLiteral kPrefix = "onnx.";
  for (StringRef rest = text; !rest.empty();) {
    StringRef line = rest.take_front(rest.find_first_of("\r\n"));
    rest = rest.substr(line.size() + 1);
    if (line.ltrim().starts_with("//")) continue;
    for (size_t at = line.find(kPrefix); at != StringRef::npos; at = line.find(kPrefix, at + 1)) {
      StringRef before = line.take_front(at), op = line.substr(at + kPrefix.size());
      if (op.empty() || !llvm::isUpper(op.front())) continue;
      if (before.ends_with("\"") && op.drop_while(llvm::isAlnum).starts_with("\"("))
        return !text.contains("operandSegmentSizes") && !text.contains("tensor_name");
      // Such as a tensor's name in a location.
      if (!before.empty() && !llvm::isSpace(before.back())) continue;
      if (op.consume_front("Constant")) return !op.ltrim().starts_with("\"");
      return op.starts_with("Return");
    }
  }
  return false;
}

LogicalResult translateOnnxMlir(StringRef text, MLIRContext &context, proto::GraphProto &graph) {
  MLIRContext theirs(MLIRContext::Threading::DISABLED);
  theirs.loadDialect<func::FuncDialect, OnnxMlirDialect>();
  ScopedDiagnosticHandler forward(&theirs, [&](Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
    emitError(FileLineColLoc::get(&context, "", place ? place.getLine() : 0,
                                  place ? place.getColumn() : 0),
              diagnostic.str());
    return success();
  });
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(text, ParserConfig(&theirs, /*verifyAfterParse=*/false));
  if (!module || failed(checkNesting(*module, text.size()))) return failure();
  func::FuncOp function = findEntry(*module);
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module->getLoc(), "expected one function of one block as the entry point");
  return GraphWriter(function, graph).write();
}

} // namespace onnx_to_hip
