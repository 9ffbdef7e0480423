"""The ONNX graph of a decoder, with the inputs and outputs of onnxruntime-genai's exports."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from .._checkpoint import parts
from .._messages import InputError
from .attention_nodes import AttentionNodes
from .dense_nodes import linear, norm_of_sum, normalized
from .feed_forward_nodes import mlp, moe
from .graph_builder import BATCH, LENGTH, GraphBuilder
from .qmoe import MICROSOFT_DOMAIN
from .recipe import Recipe
from .recurrent_nodes import delta_rule, gated_convolution
from .weights import dense_weights

PRODUCER = "qmoe-quantize"
_AMPLE_CONTEXT = 32_768
_ROTARY_SHARE = 0.01


class DecoderGraph(GraphBuilder):
    """Its weights are declared, and yet to be written."""

    def __init__(self, decoder: parts.Decoder, recipe: Recipe) -> None:
        super().__init__(decoder.config.model_type, recipe)
        self._config, self._attention = decoder.config, AttentionNodes(self, decoder.config)
        self.input("input_ids", np.dtype(np.int64), BATCH, LENGTH)
        self.input("attention_mask", np.dtype(np.int64), BATCH, "total_sequence_length")
        logits = self.output("logits", self.dtype, BATCH, LENGTH, self._config.vocabulary)

        residual, skip = self._embedding(decoder), ""
        for number, block in enumerate(decoder.blocks):
            residual, skip = self._block(number, block, residual, skip)
            self.stages.append([])
        x, _ = norm_of_sum(self, "/model/norm", decoder.final_norm, residual, skip)
        x = linear(self, "/lm_head", x, decoder.head)
        if self._config.logit_cap:
            cap = self.number(self._config.logit_cap, "final_logit_softcapping")
            x = self.node("/lm_head/Tanh", [self.node("/lm_head/Div", [x, cap])])
            self.node("/lm_head/Mul", [x, cap])
        self.rename_output(logits)

        self.context_length = self._choose_context_length()
        for rotary, names in self._attention.tables.items():
            for name, table in zip(names, rotary.tables(self.context_length), strict=True):
                self.floats(name, table)

    @property
    def stored_bytes(self) -> int:
        return sum(weights.stored_bytes for weights in self.weights.values())

    def model(self) -> onnx.ModelProto:
        """Once the weights have their places. Its versions are as old as its contents allow."""
        tensors = [one for weights in self.weights.values() for one in weights.tensors.values()]
        opset, version = 21, 10
        if any(node.op_type == "Attention" for node in self.graph.node):
            opset, version = 23, 11
        if any(tensor.data_type == TensorProto.FLOAT8E8M0 for tensor in tensors):
            version = 12
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT_DOMAIN, 1)]
        model = helper.make_model(
            self.graph, opset_imports=opsets, ir_version=version, producer_name=PRODUCER
        )
        model.graph.initializer.extend(tensors)
        return model

    def _choose_context_length(self) -> int:
        whole, wanted = self._config.positions, self.recipe.context_length
        rotaries = self._config.rotaries
        if isinstance(wanted, int):
            if wanted > whole:
                raise InputError(
                    f"--context-length is {wanted}; expected at most {whole}, "
                    "the model's max_position_embeddings"
                )
            return wanted
        length = min(whole, *(rotary.reach or whole for rotary in rotaries))
        reason = "as a longer one has other rotary factors at all positions"
        position_bytes = sum(2 * len(one.frequencies) for one in rotaries) * self.dtype.itemsize
        affordable = max(_ROTARY_SHARE * self.stored_bytes / position_bytes, _AMPLE_CONTEXT)
        while wanted == "economical" and length > affordable:
            length, reason = max(length // 2, _AMPLE_CONTEXT), "to keep the rotary tables small"
        if length < whole:
            self.notes.append(
                f"the context is {length} tokens, {reason}; --context-length gives up to {whole}"
            )
        return length

    def _embedding(self, decoder: parts.Decoder) -> str:
        at, (rows, columns) = "/model/embed_tokens", decoder.embedding.shape
        form = self.recipe.dense(columns)
        if decoder.head.weight is decoder.embedding and columns % (form.block_size or 1) == 0:
            codes = self.reshape(at, "lm_head.codes", rows, columns // form.codes_per_byte)
            scales = "lm_head.scales"
        else:
            if columns % form.codes_per_byte:
                raise InputError(f"the hidden size is {columns}; expected an even one for 4 bits")
            table = dense_weights([decoder.embedding], form, self.dtype, padded=False)
            codes, scales = self.add(at, table)
        x = self.node(
            f"{at}/GatherBlockQuantized",
            [codes, "input_ids", scales],
            bits=form.bits,
            block_size=form.block_size,
            gather_axis=0,
            quantize_axis=1,
        )
        if (gain := self._config.embedding_gain) == 1:
            return x
        return self.node(f"{at}/Mul", [x, self.number(gain, "embedding_multiplier")])

    def _mixer(self, at: str, number: int, mixer: parts.Mixer, x: str) -> str:
        match mixer:
            case parts.Attention():
                y = self._attention.attention(at, number, mixer, x)
            case parts.LatentAttention():
                y = self._attention.latent_attention(at, number, mixer, x)
            case parts.DeltaRule():
                y = delta_rule(self, at, number, mixer, x)
            case parts.GatedConvolution():
                y = gated_convolution(self, at, number, mixer, x)
        return linear(self, f"{at}/o_proj", y, mixer.output)

    def _feed_forward(self, at: str, block: parts.Block, x: str, residual: str) -> tuple[str, str]:
        """The two terms of its result, of which the second may be empty."""
        match part := block.feed_forward:
            case parts.Mlp():
                return mlp(self, f"{at}/mlp", part, x), ""
            case parts.Moe():
                return moe(self, f"{at}/moe", part, x, x), ""
            case parts.SideBySide():
                dense = mlp(self, f"{at}/mlp", part.mlp, x)
                routed = normalized(self, f"{at}/moe/router/norm", part.router_norm, residual)
                x = normalized(self, f"{at}/moe/norm", part.experts_norm, residual)
                sparse = moe(self, f"{at}/moe", part.moe, x, routed)
                return (
                    normalized(self, f"{at}/mlp/result_norm", part.mlp_result_norm, dense),
                    normalized(self, f"{at}/moe/result_norm", part.moe_result_norm, sparse),
                )

    def _block(self, number: int, block: parts.Block, residual: str, skip: str) -> tuple[str, str]:
        """Takes and returns two terms of the residual, which the next norm adds up."""
        at = f"/model/layers.{number}"
        x, residual = norm_of_sum(self, f"{at}/input_layernorm", block.mixer_norm, residual, skip)
        skip = self._mixer(f"{at}/attn", number, block.mixer, x)
        skip = normalized(self, f"{at}/attn/result_norm", block.mixer_result_norm, skip)
        norm = block.feed_forward_norm
        x, residual = norm_of_sum(self, f"{at}/post_attention_layernorm", norm, residual, skip)
        skip, more = self._feed_forward(at, block, x, residual)
        if block.feed_forward_result_norm:
            norm = block.feed_forward_result_norm
            skip, _ = norm_of_sum(self, f"{at}/result_norm", norm, skip, more)
        if not block.gain:
            return residual, skip
        total = self.node(f"{at}/Add", [residual, skip])
        return self.node(f"{at}/Mul", [total, self.floats(f"{at}/layer_scalar", block.gain)]), ""
