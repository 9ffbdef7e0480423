"""Other ways to spell the same ONNX graph."""

from onnx import TensorProto, helper, numpy_helper


def declare(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape)


def take_initializers(graph):
    tensors = [TensorProto.FromString(tensor.SerializeToString()) for tensor in graph.initializer]
    del graph.initializer[:]
    return tensors


def use_typed_fields(graph):
    for tensor in take_initializers(graph):
        values = numpy_helper.to_array(tensor)
        graph.initializer.append(
            helper.make_tensor(tensor.name, tensor.data_type, values.shape, values)
        )
    assert any(tensor.int32_data for tensor in graph.initializer)


def use_constant_nodes_after_their_user(graph):
    for tensor in take_initializers(graph):
        graph.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))


def make_widths_symbolic(graph):
    for tensor in graph.input:
        tensor.type.tensor_type.shape.dim[-1].dim_param = "width"
