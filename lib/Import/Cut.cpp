#include "Cut.h"

#include "TensorReader.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

/// Walks from the outputs towards the inputs. It keeps its own stack, as a graph can be deep.
class CutFinder {
public:
  CutFinder(const GraphIndex &index, const CutPoints &points, Location loc)
      : index(index), points(points), loc(loc), states(index.graph.node_size(), State::Unseen) {}

  FailureOr<Cut> find() {
    cut.inputs = points.inputs;
    cut.outputs = points.outputs;
    if (cut.outputs.empty())
      for (const proto::ValueInfoProto &output : index.graph.output())
        cut.outputs.push_back(output.name());
    if (cut.outputs.empty()) return emitError(loc, "the graph has no outputs");
    if (failed(checkNames("--input", cut.inputs)) ||
        failed(checkNames(points.outputs.empty() ? "the output" : "--output", cut.outputs)))
      return failure();

    stops.insert_range(points.inputs);
    for (const std::string &output : cut.outputs)
      if (failed(reach(output, loc)) || failed(finishOpenNodes())) return failure();

    for (const std::string &input : points.inputs)
      if (!reached.contains(input))
        return emitError(loc, "--input '" + input + "' is not needed to compute the outputs");
    // The caller of a whole graph may well feed all that it declares.
    bool isWhole = points.inputs.empty() && points.outputs.empty();
    for (const proto::ValueInfoProto &input : index.graph.input())
      if ((reached.contains(input.name()) || (isWhole && canBeFed(input))) &&
          !stops.contains(input.name()) && index.inputs.contains(input.name()))
        cut.inputs.push_back(input.name());
    for (const std::string &input : cut.inputs)
      if (failed(checkLength(input, loc))) return failure();
    if (failed(checkAtMost(loc, "the number of nodes", cut.nodes.size(), kMaxNodes)) ||
        failed(checkAtMost(loc, "the number of inputs", cut.inputs.size(), kMaxPorts)) ||
        failed(checkAtMost(loc, "the number of outputs", cut.outputs.size(), kMaxPorts)))
      return failure();
    return std::move(cut);
  }

private:
  enum class State : uint8_t { Unseen, Open, Done };
  struct OpenNode {
    int node, nextInput;
  };

  bool isDefined(StringRef name) const {
    return index.producers.contains(name) || index.initializers.contains(name) ||
           index.inputs.contains(name);
  }

  bool isSparse(StringRef name) const {
    return llvm::any_of(
        index.graph.sparse_initializer(),
        [&](const proto::SparseTensorProto &tensor) { return tensor.values().name() == name; });
  }

  bool canBeFed(const proto::ValueInfoProto &input) const {
    const proto::TypeProto::Tensor &tensor = input.type().tensor_type();
    Type element = elementType(tensor.elem_type(), loc.getContext());
    return tensor.has_shape() && element && runtimeType(element) != RT_TYPE_NONE &&
           !index.ambiguous.contains(input.name());
  }

  LogicalResult checkNames(StringRef role, ArrayRef<std::string> names) const {
    llvm::StringSet<> seen;
    for (const std::string &name : names) {
      if (!isDefined(name)) return emitError(loc, role + " '" + name + "' is not in the graph");
      if (!seen.insert(name).second) return emitError(loc, role + " '" + name + "' is given twice");
    }
    return success();
  }

  /// Names are copied into every message about their users, the run's included.
  static LogicalResult checkLength(StringRef name, Location loc) {
    constexpr size_t kShown = 40;
    return checkAtMost(loc, "the length of the name '" + name.take_front(kShown) + "...'",
                       name.size(), kMaxNameBytes);
  }

  LogicalResult reach(StringRef tensor, Location user) {
    if (failed(checkLength(tensor, user))) return failure();
    reached.insert(tensor);
    if (stops.contains(tensor)) return success();
    if (!isDefined(tensor))
      return emitError(user, "'" + tensor +
                                 (isSparse(tensor)
                                      ? "' is a sparse initializer; expected a dense one"
                                      : "' is not an input, an initializer or a node's output"));
    if (index.ambiguous.contains(tensor))
      return emitError(user, "'" + tensor + "' is defined more than once");
    auto producer = index.producers.find(tensor);
    if (producer == index.producers.end()) return success();

    State &state = states[producer->second];
    if (state == State::Open)
      return emitError(user, "the graph has a cycle through '" + tensor + "'");
    if (state == State::Unseen) {
      if (failed(checkLength(index.graph.node(producer->second).name(), loc)) ||
          failed(checkLength(index.graph.node(producer->second).op_type(), loc)))
        return failure();
      state = State::Open;
      open.push_back({producer->second, 0});
    }
    return success();
  }

  LogicalResult finishOpenNodes() {
    while (!open.empty()) {
      int node = open.back().node;
      const auto &inputs = index.graph.node(node).input();
      if (open.back().nextInput == inputs.size()) {
        states[node] = State::Done;
        cut.nodes.push_back(node);
        open.pop_back();
        continue;
      }
      const std::string &input = inputs[open.back().nextInput++];
      if (!input.empty() && failed(reach(input, index.locate(loc.getContext(), node))))
        return failure();
    }
    return success();
  }

  const GraphIndex &index;
  const CutPoints &points;
  Location loc;
  std::vector<State> states;
  std::vector<OpenNode> open;
  llvm::StringSet<> stops, reached;
  Cut cut;
};

} // namespace

GraphIndex::GraphIndex(const proto::ModelProto &model) : graph(model.graph()) {
  for (const proto::OperatorSetIdProto &set : model.opset_import())
    if (set.domain().empty() || set.domain() == "ai.onnx") opset = set.version();
  llvm::StringSet<> defined;
  auto define = [&](const std::string &name) {
    if (!name.empty() && !defined.insert(name).second) ambiguous.insert(name);
    return !name.empty();
  };
  for (const proto::TensorProto &tensor : graph.initializer())
    if (define(tensor.name())) initializers[tensor.name()] = &tensor;
  for (const proto::ValueInfoProto &input : graph.input())
    if (!initializers.contains(input.name()) && define(input.name())) inputs.insert(input.name());
  for (int node = 0; node < graph.node_size(); ++node)
    for (const std::string &output : graph.node(node).output())
      if (define(output)) producers[output] = node;
  for (const auto *list : {&graph.input(), &graph.output(), &graph.value_info()})
    for (const proto::ValueInfoProto &info : *list)
      if (info.type().tensor_type().has_shape())
        declaredTypes.try_emplace(info.name(), &info.type());
}

Location GraphIndex::locate(MLIRContext *context, int node) const {
  const proto::NodeProto &found = graph.node(node);
  std::string name =
      found.name().empty() ? found.op_type() + " #" + std::to_string(node) : found.name();
  return NameLoc::get(StringAttr::get(context, name));
}

FailureOr<Cut> findCut(const GraphIndex &index, const CutPoints &points, Location loc) {
  return CutFinder(index, points, loc).find();
}

} // namespace onnx_to_hip
