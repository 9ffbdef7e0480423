#include "DeclaredPorts.h"

#include "TensorReader.h"
#include "base/types.h"
#include "onnx-to-hip/Dialect/Tensors.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

std::string typeText(int32_t type, MLIRContext *context) {
  Type element = elementType(type, context);
  if (element && runtimeType(element) != RT_TYPE_NONE) return rt_type_name(runtimeType(element));
  if (type == proto::TensorProto::UNDEFINED || !proto::TensorProto::DataType_IsValid(type))
    return "?";
  return StringRef(proto::TensorProto::DataType_Name(type)).lower();
}

std::string dimensionText(const proto::TensorShapeProto::Dimension &dimension) {
  if (dimension.has_dim_value() && dimension.dim_value() >= 0)
    return std::to_string(dimension.dim_value());
  return dimension.dim_param().empty() ? "?" : dimension.dim_param();
}

} // namespace

std::vector<Port> declaredPorts(const GraphIndex &index, ArrayRef<std::string> names,
                                MLIRContext *context) {
  // The index has only the types that come with a shape.
  llvm::StringMap<const proto::TypeProto *> types = index.declaredTypes;
  for (const auto *list : {&index.graph.input(), &index.graph.output()})
    for (const proto::ValueInfoProto &info : *list) types.try_emplace(info.name(), &info.type());

  std::vector<Port> ports;
  for (const std::string &name : names) {
    Port &port = ports.emplace_back(Port{name});
    const proto::TypeProto *type = types.lookup(name);
    if (!type) continue;
    port.type = typeText(type->tensor_type().elem_type(), context);
    if (!type->tensor_type().has_shape()) continue;
    port.dimensions.emplace();
    for (const auto &dimension : type->tensor_type().shape().dim())
      port.dimensions->push_back(dimensionText(dimension));
  }
  return ports;
}

} // namespace onnx_to_hip
