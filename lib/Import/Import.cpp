#include "onnx-to-hip/Import/Import.h"

#include "Cut.h"
#include "TensorReader.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <climits>

using namespace mlir;

namespace onnx_to_hip {
namespace {

using ProtoAttribute = proto::AttributeProto;

StringRef domainOf(const proto::NodeProto &node) {
  return node.domain() == "ai.onnx" ? StringRef() : StringRef(node.domain());
}

bool isConstant(const proto::NodeProto &node) {
  return domainOf(node).empty() && node.op_type() == "Constant";
}

struct KnownOperator {
  RegisteredOperationName name;
  onnx::Schema schema;
};

/// An operator is supported if the onnx dialect has an op of its name and domain.
std::optional<KnownOperator> findOperator(const proto::NodeProto &node, MLIRContext *context) {
  auto name = RegisteredOperationName::lookup("onnx." + node.op_type(), context);
  if (!name || !name->hasInterface<onnx::Operator>()) return std::nullopt;
  onnx::Schema schema = name->getInterface<onnx::Operator>()->getSchema();
  if (schema.domain != domainOf(node)) return std::nullopt;
  return KnownOperator{*name, schema};
}

/// Null for a kind that no supported operator has.
Attribute readAttribute(Builder &builder, const ProtoAttribute &attribute) {
  switch (attribute.type()) {
  case ProtoAttribute::INT:
    return builder.getI64IntegerAttr(attribute.i());
  case ProtoAttribute::FLOAT:
    return builder.getF32FloatAttr(attribute.f());
  case ProtoAttribute::STRING:
    return builder.getStringAttr(attribute.s());
  default:
    return nullptr;
  }
}

class Importer {
public:
  Importer(const GraphIndex &index, TensorReader &tensors, ModuleOp module)
      : index(index), tensors(tensors), module(module), builder(module.getContext()) {}

  FailureOr<func::FuncOp> import(const CutPoints &points) {
    FailureOr<Cut> cut = findCut(index, points, module.getLoc());
    if (failed(cut) || failed(checkOperators(*cut))) return failure();

    builder.setInsertionPointToEnd(module.getBody());
    auto function =
        func::FuncOp::create(builder, module.getLoc(), "main", builder.getFunctionType({}, {}));
    Block *body = builder.createBlock(&function.getBody());
    for (const std::string &name : cut->inputs) {
      Location loc = NameLoc::get(builder.getStringAttr(name));
      FailureOr<RankedTensorType> type = inputType(name, loc);
      if (failed(type)) return failure();
      values[name] = body->addArgument(*type, loc);
    }
    // Messages about a node name its inputs.
    function.setFunctionType(builder.getFunctionType(body->getArgumentTypes(), {}));
    function.setAllArgAttrs(nameAttributes(cut->inputs));
    for (int node : cut->nodes)
      if (failed(importNode(index.graph.node(node), index.locate(builder.getContext(), node))))
        return failure();
    SmallVector<Value> results;
    for (const std::string &name : cut->outputs) {
      FailureOr<Value> value = lookUp(name);
      if (failed(value)) return failure();
      results.push_back(*value);
    }
    func::ReturnOp::create(builder, module.getLoc(), results);

    function.setFunctionType(
        builder.getFunctionType(body->getArgumentTypes(), ValueRange(results).getTypes()));
    function.setAllResultAttrs(nameAttributes(cut->outputs));
    return function;
  }

private:
  /// Reports each unsupported type once, at its first node.
  LogicalResult checkOperators(const Cut &cut) {
    llvm::MapVector<StringAttr, SmallVector<int>> unsupported;
    for (int position : cut.nodes) {
      const proto::NodeProto &node = index.graph.node(position);
      if (isConstant(node) || findOperator(node, builder.getContext())) continue;
      StringRef domain = domainOf(node);
      unsupported[builder.getStringAttr(domain + (domain.empty() ? "" : "::") + node.op_type())]
          .push_back(position);
    }
    for (const auto &[type, nodes] : unsupported) {
      InFlightDiagnostic error =
          emitError(index.locate(builder.getContext(), *llvm::min_element(nodes)),
                    "operator " + type.strref() + " is not supported");
      if (nodes.size() > 1) error << " (the first of " << nodes.size() << " nodes)";
    }
    if (unsupported.empty()) return success();
    emitRemark(module.getLoc(), "--input and --output compile only a part of the graph");
    return failure();
  }

  FailureOr<RankedTensorType> inputType(const std::string &name, Location loc) {
    if (const proto::TensorProto *tensor = index.initializers.lookup(name))
      return readType(*tensor, loc);
    if (const proto::TypeProto *type = index.declaredTypes.lookup(name))
      return readType(*type, loc);
    if (RankedTensorType type = index.producers.contains(name) ? inferType(name) : nullptr)
      return type;
    return emitError(loc, "the model declares no tensor type and shape for this input");
  }

  /// Imports, on trial, all that computes the tensor.
  RankedTensorType inferType(const std::string &name) {
    ScopedDiagnosticHandler silence(builder.getContext(), [](Diagnostic &) { return success(); });
    OwningOpRef<ModuleOp> scratch = module.cloneWithoutRegions();
    scratch->getBodyRegion().emplaceBlock();
    FailureOr<func::FuncOp> function = Importer(index, tensors, *scratch).import({{}, {name}});
    return failed(function) ? nullptr : cast<RankedTensorType>(function->getResultTypes()[0]);
  }

  /// Initializers are read on first use, so that the rest cost nothing.
  FailureOr<Value> lookUp(const std::string &name) {
    if (Value value = values.lookup(name)) return value;
    FailureOr<Value> value = tensors.read(builder, *index.initializers.at(name), name);
    if (succeeded(value)) values[name] = *value;
    return value;
  }

  LogicalResult importNode(const proto::NodeProto &node, Location loc) {
    std::optional<KnownOperator> known = findOperator(node, builder.getContext());
    if (!known) return importConstant(node, loc);
    OperationState state(loc, known->name);
    if (failed(checkCount(node, "inputs", node.input(), known->schema.inputCount, loc)) ||
        failed(checkCount(node, "outputs", node.output(), known->schema.outputCount, loc)) ||
        failed(addOperands(state, node, known->schema)) || failed(addAttributes(state, node)))
      return failure();
    state.types.assign(known->schema.outputCount, builder.getNoneType());

    auto op = cast<onnx::Operator>(builder.create(state));
    FailureOr<SmallVector<Type>> types = op.inferResultTypes();
    if (failed(types)) return failure();
    for (auto [result, type] : llvm::zip_equal(op->getResults(), *types)) result.setType(type);
    for (auto [result, name] : llvm::zip(op->getResults(), node.output()))
      values.try_emplace(name, result);
    return success();
  }

  static LogicalResult checkCount(const proto::NodeProto &node, StringRef kind,
                                  const google::protobuf::RepeatedPtrField<std::string> &names,
                                  int most, Location loc) {
    int count = names.size();
    while (count > 0 && names[count - 1].empty()) --count;
    if (count <= most) return success();
    return emitError(loc, node.op_type() + ": the node has " + Twine(count) + " " + kind +
                              "; expected at most " + Twine(most));
  }

  LogicalResult addOperands(OperationState &state, const proto::NodeProto &node,
                            const onnx::Schema &schema) {
    SmallVector<int32_t> isPresent(schema.inputCount);
    for (auto [position, name] : llvm::enumerate(node.input())) {
      if (name.empty()) continue;
      FailureOr<Value> value = lookUp(name);
      if (failed(value)) return failure();
      state.addOperands(*value);
      isPresent[position] = 1;
    }
    state.addAttribute("operandSegmentSizes", builder.getDenseI32ArrayAttr(isPresent));
    return success();
  }

  LogicalResult addAttributes(OperationState &state, const proto::NodeProto &node) {
    auto error = [&] { return emitError(state.location) << node.op_type() << ": "; };
    for (const ProtoAttribute &attribute : node.attribute()) {
      const std::string &name = attribute.name();
      if (!llvm::is_contained(state.name.getAttributeNames(), StringRef(name)))
        return error() << "attribute '" << name
                       << "' is unknown; expected only the attributes of the operator's schema";
      if (state.attributes.get(name)) return error() << "attribute '" << name << "' is given twice";
      Attribute value = readAttribute(builder, attribute);
      if (!value)
        return error() << "attribute '" << name << "' has kind "
                       << ProtoAttribute::AttributeType_Name(attribute.type())
                       << "; expected INT, FLOAT or STRING";
      state.addAttribute(name, value);
    }
    // Creating the op would drop an attribute of the wrong kind in silence.
    return state.name.verifyInherentAttrs(state.attributes, error);
  }

  LogicalResult importConstant(const proto::NodeProto &node, Location loc) {
    if (failed(checkCount(node, "outputs", node.output(), 1, loc))) return failure();
    if (node.attribute_size() != 1 || !node.attribute(0).has_t())
      return emitError(loc, "Constant: expected one attribute, the tensor 'value'");
    FailureOr<Value> value = tensors.read(builder, node.attribute(0).t(), node.output(0));
    if (failed(value)) return failure();
    values.try_emplace(node.output(0), *value);
    return success();
  }

  SmallVector<DictionaryAttr> nameAttributes(ArrayRef<std::string> names) {
    return llvm::map_to_vector(names, [&](const std::string &name) {
      return builder.getDictionaryAttr(
          NamedAttribute(kTensorNameAttr, builder.getStringAttr(name)));
    });
  }

  const GraphIndex &index;
  TensorReader &tensors;
  ModuleOp module;
  OpBuilder builder;
  llvm::StringMap<Value> values;
};

} // namespace

LogicalResult importOnnx(StringRef bytes, const std::filesystem::path &modelPath,
                         const CutPoints &points, ModuleOp module,
                         std::set<std::filesystem::path> &dataFiles) {
  if (bytes.size() > INT_MAX)
    return emitError(module.getLoc(), "an ONNX file cannot pass 2 GiB; use external data");
  proto::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return emitError(module.getLoc(), "the file is not an ONNX model, or is cut short");
  if (!model.has_graph()) return emitError(module.getLoc(), "the file holds no ONNX graph");

  TensorReader tensors(modelPath);
  for (const proto::TensorProto &tensor : model.graph().initializer())
    tensors.noteDataFile(tensor, dataFiles);
  for (const proto::NodeProto &node : model.graph().node())
    for (const ProtoAttribute &attribute : node.attribute())
      tensors.noteDataFile(attribute.t(), dataFiles);

  module.getContext()->loadDialect<func::FuncDialect, onnx::OnnxDialect>();
  GraphIndex index(model.graph());
  return Importer(index, tensors, module).import(points);
}

} // namespace onnx_to_hip
