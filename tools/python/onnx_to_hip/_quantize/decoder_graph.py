"""The ONNX graph of a decoder, with the inputs and outputs of onnxruntime-genai's exports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .._checkpoint.decoder import Attention, Decoder, Linear, Mlp, Moe
from .._checkpoint.layer import Layer
from .._checkpoint.tensors import Tensor
from .._messages import InputError
from .._types import named_type
from . import qmoe
from .compatibility import runtime_notes
from .recipe import Recipe
from .weights import Weights, dense_weights, float_weights, narrowed

PRODUCER = "qmoe-quantize"
PAST, PRESENT = "past_key_values.%d.{}", "present.%d.{}"
_TOKENS = ("batch_size", "sequence_length")
_MICROSOFT_OPERATORS = (
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "MatMulNBits",
    "QMoE",
    "SkipSimplifiedLayerNormalization",
)
_AMPLE_CONTEXT = 32_768
_ROTARY_SHARE = 0.01


class DecoderGraph:
    """Its weights are declared, and yet to be written."""

    def __init__(self, decoder: Decoder, recipe: Recipe) -> None:
        self._config, self._recipe = decoder.config, recipe
        self._dtype = named_type(recipe.type_name)
        self._graph = onnx.GraphProto(name=self._config.model_type)
        self._constants: set[str] = set()
        self.weights: dict[str, Weights] = {}
        self.stages: list[list[Weights]] = [[]]
        """The same by layer, and then the head's."""
        self.expert_weights: list[Weights] = []
        self.has_mxfp4 = False
        self.notes: list[str] = []

        self._declare_ports()
        self._lengths = self._sequence_lengths()
        residual, skip = self._embedding(decoder), ""
        for number, block in enumerate(decoder.blocks):
            at, rest = f"/model/layers.{number}", block.feed_forward
            x, residual = self._norm(f"{at}/input_layernorm", block.attention_norm, residual, skip)
            skip = self._attention(f"{at}/attn", number, block.attention, x)
            gain = block.feed_forward_norm
            x, residual = self._norm(f"{at}/post_attention_layernorm", gain, residual, skip)
            if isinstance(rest, Moe):
                skip = self._moe(f"{at}/moe", rest, x)
            else:
                skip = self._mlp(f"{at}/mlp", rest, x)
            self.stages.append([])
        x, _ = self._norm("/model/norm", decoder.final_norm, residual, skip)
        self._matmul("/lm_head", [decoder.head], x)
        self._rename_output("logits")

        self.context_length = self._choose_context_length()
        tables = self._config.rotary.tables(self.context_length)
        for name, table in zip(("cos_cache", "sin_cache"), tables, strict=True):
            self._floats(name, table)

    @property
    def stored_bytes(self) -> int:
        return sum(weights.stored_bytes for weights in self.weights.values())

    def model(self) -> onnx.ModelProto:
        """Once the weights have their places."""
        model = helper.make_model(
            self._graph,
            opset_imports=[
                helper.make_opsetid("", 21),
                helper.make_opsetid(qmoe.MICROSOFT_DOMAIN, 1),
            ],
            ir_version=12 if self.has_mxfp4 else 10,  # float8e8m0 came with 12.
            producer_name=PRODUCER,
        )
        for weights in self.weights.values():
            model.graph.initializer.extend(weights.tensors.values())
        return model

    def _choose_context_length(self) -> int:
        whole, wanted = self._config.positions, self._recipe.context_length
        if isinstance(wanted, int):
            if wanted > whole:
                raise InputError(
                    f"--context-length is {wanted}; expected at most {whole}, "
                    "the model's max_position_embeddings"
                )
            return wanted
        length, position_bytes = whole, self._config.head_size * self._dtype.itemsize
        affordable = max(_ROTARY_SHARE * self.stored_bytes / position_bytes, _AMPLE_CONTEXT)
        while wanted == "economical" and length > affordable:
            length = max(length // 2, _AMPLE_CONTEXT)
        return length

    def _declare_ports(self) -> None:
        config, graph = self._config, self._graph
        floats, port = helper.np_dtype_to_tensor_dtype(self._dtype), helper.make_tensor_value_info
        graph.input.append(port("input_ids", TensorProto.INT64, _TOKENS))
        mask = [_TOKENS[0], "total_sequence_length"]
        graph.input.append(port("attention_mask", TensorProto.INT64, mask))
        graph.output.append(port("logits", floats, [*_TOKENS, config.vocabulary]))
        for ports, name, length in ((graph.input, PAST, "past"), (graph.output, PRESENT, "total")):
            shape = (_TOKENS[0], config.kv_heads, f"{length}_sequence_length", config.head_size)
            for number in range(len(config.layers)):
                ports.extend(port(cache, floats, shape) for cache in _caches(name, number))

    def _node(self, name: str, inputs: list[str], *more_outputs: str, **attributes: Any) -> str:  # noqa: ANN401
        """The name ends in the operator. Returns the first output."""
        operator, output = name.rpartition("/")[2], f"{name}/output_0"
        domain = qmoe.MICROSOFT_DOMAIN if operator in _MICROSOFT_OPERATORS else ""
        outputs = [output, *more_outputs]
        node = helper.make_node(operator, inputs, outputs, name, None, domain, **attributes)
        self._graph.node.append(node)
        return output

    def _rename_output(self, name: str) -> str:
        self._graph.node[-1].output[0] = name
        return name

    def _integers(self, value: int | list[int]) -> str:
        name = f"/model/constants/INT64/{value}"
        if name not in self._constants:
            self._constants.add(name)
            self._graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), name))
        return name

    def _reshape(self, at: str, x: str, *shape: int) -> str:
        return self._node(f"{at}/Reshape", [x, self._integers(list(shape))])

    def _add(self, path: str, weights: Weights) -> list[str]:
        """Names the tensors after the path of the node that takes them."""
        name = path.lstrip("/").replace("/", ".")
        self.weights[name] = weights
        self.stages[-1].append(weights)
        for role, tensor in weights.tensors.items():
            tensor.name = f"{name}.{role}" if role else name
        return [tensor.name for tensor in weights.tensors.values()]

    def _floats(self, path: str, *parts: Tensor) -> str:
        return self._add(path, float_weights(parts, self._dtype))[0]

    def _sequence_lengths(self) -> list[str]:
        """Attention's seqlens_k and total_sequence_length."""
        at, one = "/model/attn_mask_reformat/attn_mask_subgraph", self._integers([1])
        counts = self._node(f"{at}/ReduceSum", ["attention_mask", one], keepdims=0)
        last = self._node(f"{at}/Sub", [counts, one])
        shape = self._node(f"{at}/Shape", ["attention_mask"])
        total = self._node(f"{at}/Gather", [shape, self._integers(1)], axis=0)
        return [
            self._node(f"{at}/{source}/Cast", [value], to=TensorProto.INT32)
            for source, value in (("Sub", last), ("Gather", total))
        ]

    def _embedding(self, decoder: Decoder) -> str:
        at, (rows, columns) = "/model/embed_tokens", decoder.embedding.shape
        form = self._recipe.dense(columns)
        if decoder.head is decoder.embedding and columns % (form.block_size or 1) == 0:
            codes = self._reshape(at, "lm_head.codes", rows, columns // form.codes_per_byte)
            scales = "lm_head.scales"
        else:
            if columns % form.codes_per_byte:
                raise InputError(f"the hidden size is {columns}; expected an even one for 4 bits")
            table = dense_weights([decoder.embedding], form, self._dtype, padded=False)
            codes, scales = self._add(at, table)
        x = self._node(
            f"{at}/GatherBlockQuantized",
            [codes, "input_ids", scales],
            bits=form.bits,
            block_size=form.block_size,
            gather_axis=0,
            quantize_axis=1,
        )
        if self._config.embedding_gain == 1:
            return x
        gain = narrowed(np.array(self._config.embedding_gain), self._dtype, "embedding_multiplier")
        self._graph.initializer.append(numpy_helper.from_array(gain, "embedding_multiplier"))
        return self._node(f"{at}/Mul", [x, "embedding_multiplier"])

    def _norm(self, at: str, gain: Tensor, x: str, skip: str = "") -> tuple[str, str]:
        """Returns x + skip, normalized and as it is."""
        weight, epsilon = self._floats(f"{at}/weight", gain), self._config.epsilon
        if skip:
            name, total = f"{at}/SkipSimplifiedLayerNormalization", f"{at}/output_3"
            self._node(name, [x, skip, weight], "", "", total, epsilon=epsilon)
        else:
            name, total = f"{at}/SimplifiedLayerNormalization", x
            self._node(name, [x, weight], epsilon=epsilon, axis=-1, stash_type=1)
        return self._rename_output(f"{at}/output_0"), total

    def _matmul(self, at: str, parts: Sequence[Tensor], x: str) -> str:
        rows, columns = sum(part.shape[0] for part in parts), parts[0].shape[1]
        form = self._recipe.dense(columns)
        inputs = [x, *self._add(at, dense_weights(parts, form, self._dtype, padded=True))]
        sizes = {"K": columns, "N": rows, "bits": form.bits, "block_size": form.block_size}
        return self._node(f"{at}/MatMulNBits", inputs, **sizes)

    def _with_bias(self, at: str, x: str, *parts: Linear) -> str:
        biases = [part.bias for part in parts if part.bias]
        return self._node(f"{at}/Add", [x, self._floats(f"{at}/bias", *biases)]) if biases else x

    def _linear(self, at: str, x: str, *parts: Linear) -> str:
        return self._with_bias(at, self._matmul(at, [part.weight for part in parts], x), *parts)

    def _normalized_heads(self, at: str, x: str, linear: Linear, gain: Tensor) -> str:
        width, size = linear.weight.shape[0], self._config.head_size
        heads = self._reshape(at, self._linear(at, x, linear), 0, 0, width // size, size)
        normalized, _ = self._norm(f"{at}/norm", gain, heads)
        return self._reshape(f"{at}/norm", normalized, 0, 0, width)

    def _attention(self, at: str, number: int, attention: Attention, x: str) -> str:
        if attention.head_norms:
            query_norm, key_norm = attention.head_norms
            inputs = [
                self._normalized_heads(f"{at}/q_proj", x, attention.query, query_norm),
                self._normalized_heads(f"{at}/k_proj", x, attention.key, key_norm),
                self._linear(f"{at}/v_proj", x, attention.value),
            ]
        else:
            parts = attention.query, attention.key, attention.value
            inputs = [self._linear(f"{at}/qkv_proj", x, *parts), "", ""]
        inputs += [*_caches(PAST, number), *self._lengths, "cos_cache", "sin_cache"]
        if attention.sinks:
            inputs += ["", "", self._floats(f"{at}/sinks", attention.sinks)]
        attended = self._node(
            f"{at}/GroupQueryAttention",
            inputs,
            *_caches(PRESENT, number),
            num_heads=self._config.heads,
            kv_num_heads=self._config.kv_heads,
            scale=self._config.attention_scale,
            local_window_size=attention.window or -1,
            do_rotary=1,
        )
        return self._linear(f"{at}/o_proj", attended, attention.output)

    def _mlp(self, at: str, mlp: Mlp, x: str) -> str:
        gate = self._linear(f"{at}/gate_proj", x, mlp.gate)
        gate = self._node(f"{at}/act_fn/Mul", [gate, self._node(f"{at}/act_fn/Sigmoid", [gate])])
        product = self._node(f"{at}/Mul", [gate, self._linear(f"{at}/up_proj", x, mlp.up)])
        return self._linear(f"{at}/down_proj", product, mlp.down)

    def _router(self, at: str, router: Linear, x: str) -> str:
        stored, experts = router.weight, router.weight.shape[0]
        transposed = replace(
            stored,
            shape=stored.shape[::-1],
            read_rows=lambda start, end: stored.read_rows(0, experts).T[start:end],
        )
        logits = self._node(f"{at}/MatMul", [x, self._floats(f"{at}/weight", transposed)])
        return self._reshape(at, self._with_bias(at, logits, router), -1, experts)

    def _moe(self, at: str, moe: Moe, x: str) -> str:
        layer, form = Layer(at, self._dtype, moe.fcs, moe.attributes), self._recipe.experts
        logits = self._router(f"{at}/router", moe.router, x)
        if self._recipe.keeps_mxfp4 and all(fc.mxfp4 for fc in moe.fcs):
            self.has_mxfp4, attributes = True, qmoe.MXFP4_ATTRIBUTES
            fcs = [qmoe.mxfp4_weights(fc, self._dtype) for fc in moe.fcs]
        else:
            qmoe.check_sizes(layer, form)
            self.notes += runtime_notes(layer, form)
            attributes = qmoe.integer_attributes(form)
            fcs = [qmoe.integer_weights(fc, form, self._dtype) for fc in moe.fcs]
        for number, fc in enumerate(fcs, 1):
            self._add(f"{at}/fc{number}", fc)
        self.expert_weights += fcs
        # ONNX Runtime's CPU QMoE normalizes whatever it is told, unless it is given weights.
        shares = self._node(f"{at}/router/Softmax", [logits]) if layer.is_plain_softmax else ""
        inputs = [x, logits, *qmoe.weight_inputs(fcs, shares)]
        return self._node(f"{at}/QMoE", inputs, **(moe.attributes | attributes))


def _caches(name: str, layer: int) -> list[str]:
    return [name.format(part) % layer for part in ("key", "value")]
