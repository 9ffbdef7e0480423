// Changes a model as a graph. Nearly all changes of its bytes would only break the wire format.
#include <onnx/onnx_pb.h>

#include <cmath>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

namespace {

using google::protobuf::RepeatedPtrField;
using Tensor = onnx::TensorProto;

constexpr int64_t kEdges[] = {-1,        -2,        16,        32,        64,
                              1024,      1 << 20,   INT32_MAX, 1LL << 31, 1LL << 32,
                              1LL << 62, INT64_MAX, INT64_MIN, INT32_MIN};
constexpr float kReals[] = {0, -1, 1e-30F, 1e30F, INFINITY, NAN};
constexpr int32_t kTypes[] = {1, 2, 3, 6, 7, 9, 10, 11, 16, 17, 21, 22, 24};
constexpr const char *kOperators[] = {
    "Add",      "Sub",   "Mul",     "Cast",    "Concat",    "Gather",  "Identity",  "MatMul",
    "Constant", "Shape", "Reshape", "Sigmoid", "ReduceSum", "Softmax", "Unsqueeze", "Squeeze"};
// clang-format off
constexpr const char *kAttributes[] = {
    "axis", "keepdims", "allowzero", "start", "end", "to", "bits", "block_size", "swiglu_fusion",
    "weights_prepacked", "weight_prepacked", "noop_with_empty_axes", "gather_axis",
    "use_sparse_mixer", "do_rotary", "expert_weight_bits"};
// clang-format on
constexpr const char *kWords[] = {"int",  "fp4",  "nvfp4", "fp8",      "wfp4afp8",
                                  "relu", "gelu", "silu",  "identity", "swiglu"};

class Mutator {
public:
  Mutator(onnx::GraphProto &graph, unsigned seed) : graph(graph), random(seed) {}

  void mutate() {
    constexpr void (Mutator::*kChanges[])() = {
        &Mutator::rewire,         &Mutator::changeOperator, &Mutator::changeAttribute,
        &Mutator::addAttribute,   &Mutator::changeInput,    &Mutator::changeInitializer,
        &Mutator::giveHostVector, &Mutator::appendNode,     &Mutator::chooseOutput,
        &Mutator::feedInitializer};
    do (this->*pick(kChanges))();
    while (below(3) == 0);
  }

private:
  int below(size_t bound) { return static_cast<int>(random() % bound); }

  template <typename Item, size_t Count>
  Item pick(const Item (&items)[Count]) {
    return items[below(Count)];
  }

  template <typename Item>
  Item &pick(RepeatedPtrField<Item> *items) {
    return items->empty() ? *items->Add() : *items->Mutable(below(items->size()));
  }

  onnx::NodeProto &node() { return pick(graph.mutable_node()); }
  int64_t number() { return below(3) ? below(6) - 1 : pick(kEdges); }

  std::string tensorName() {
    if (below(2)) return pick(node().mutable_output());
    return below(2) ? pick(graph.mutable_input()).name() : pick(graph.mutable_initializer()).name();
  }

  std::string &operand() {
    RepeatedPtrField<std::string> *inputs = node().mutable_input();
    return below(8) ? pick(inputs) : *inputs->Add();
  }

  void rewire() { operand() = below(5) ? tensorName() : ""; }

  void changeOperator() {
    onnx::NodeProto &changed = node();
    changed.set_op_type(pick(kOperators));
    changed.clear_domain();
    changed.clear_attribute();
  }

  void changeAttribute() {
    onnx::NodeProto &changed = node();
    if (changed.attribute().empty()) return;
    onnx::AttributeProto &attribute = pick(changed.mutable_attribute());
    if (attribute.type() == onnx::AttributeProto::FLOAT)
      attribute.set_f(pick(kReals));
    else if (attribute.type() == onnx::AttributeProto::STRING)
      attribute.set_s(pick(kWords));
    else
      attribute.set_i(number());
    if (below(4) == 0) changed.mutable_attribute()->RemoveLast();
  }

  void addAttribute() {
    onnx::AttributeProto &attribute = *node().add_attribute();
    attribute.set_name(pick(kAttributes));
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(number());
  }

  void changeInput() {
    auto &type = *pick(graph.mutable_input()).mutable_type()->mutable_tensor_type();
    auto *dims = type.mutable_shape()->mutable_dim();
    if (below(5) == 0) return type.set_elem_type(pick(kTypes));
    if (below(5) == 0 && !dims->empty()) return dims->RemoveLast();
    (below(5) ? pick(dims) : *dims->Add()).set_dim_value(number());
  }

  /// As external data, it can have any shape.
  void changeInitializer() {
    Tensor &tensor = pick(graph.mutable_initializer());
    if (below(4) == 0)
      tensor.set_data_type(pick(kTypes));
    else if (below(4) == 0)
      tensor.mutable_dims()->Resize(below(5), 1);
    else if (tensor.dims_size())
      tensor.set_dims(below(tensor.dims_size()), number());
    if (below(4) == 0) return;
    tensor.set_data_location(Tensor::EXTERNAL);
    tensor.clear_external_data();
    onnx::StringStringEntryProto &entry = *tensor.add_external_data();
    entry.set_key("location");
    entry.set_value("weights.data");
  }

  void giveHostVector() {
    Tensor &tensor = *graph.add_initializer();
    tensor.set_name(operand() = "vector" + std::to_string(random()));
    tensor.set_data_type(Tensor::INT64);
    int length = below(5);
    if (length != 1 || below(2)) tensor.add_dims(length);
    while (length-- > 0) tensor.add_int64_data(number());
  }

  void appendNode() {
    onnx::NodeProto added;
    added.set_op_type(pick(kOperators));
    for (int count = below(2); count >= 0; --count) added.add_input(tensorName());
    if (below(2)) added = node();
    if (added.input_size()) pick(added.mutable_input()) = tensorName();
    added.clear_output();
    added.add_output("result" + std::to_string(random()));
    graph.add_output()->set_name(added.output(0));
    *graph.add_node() = added;
  }

  void chooseOutput() {
    if (below(2)) graph.clear_output();
    graph.add_output()->set_name(tensorName());
  }

  void feedInitializer() {
    Tensor &tensor = pick(graph.mutable_initializer());
    onnx::ValueInfoProto &input = *graph.add_input();
    input.set_name(tensor.name());
    auto &type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    onnx::TensorShapeProto &shape = *type.mutable_shape();
    for (int64_t size : tensor.dims()) shape.add_dim()->set_dim_value(size);
    tensor.Clear();
  }

  onnx::GraphProto &graph;
  std::minstd_rand random;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                          unsigned seed) {
  onnx::ModelProto model;
  if (seed % 5 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    Mutator(*model.mutable_graph(), seed).mutate();
    if (size_t changed = model.ByteSizeLong(); changed <= capacity) {
      model.SerializeWithCachedSizesToArray(data);
      return changed;
    }
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
