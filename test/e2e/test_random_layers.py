"""Any valid layer, drawn at random, goes through onnx-to-hip and hip-run and matches the reference.

--seed and --draws choose the layers. A failure prints its draw, and the command that repeats it.
"""

import math
from dataclasses import dataclass

import numpy as np

import builders
from dequantize import FP4_BLOCKS
from layer_checks import check_layer, is_simulated

FLOAT_TYPES = ("float16", "bfloat16", "float32")
# What tokens * top-k * weights of an FC may come to.
MOST_PRODUCTS, MOST_SIMULATED_PRODUCTS = 1 << 24, 1 << 19


@dataclass
class Dice:
    rng: np.random.Generator

    def pick(self, *choices):
        """Repeat a choice to make it likelier."""
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def count(self, most):
        """From 1, with each doubling as likely as the next."""
        return int(math.exp(self.rng.uniform(0, math.log(most + 1))))

    def side(self, multiple, most=320):
        """Mostly whole chunks, which the fast kernels need. Short rows would make errors noisy."""
        step = math.lcm(multiple, self.pick(1, 32, 32, 32))
        return step * max(self.count(most // step), -(-16 // step))

    def types(self):
        dtype = self.pick("float16", "bfloat16", *FLOAT_TYPES)
        return {"dtype": dtype, "scale_dtype": self.pick(dtype, *FLOAT_TYPES)}

    def zero_points(self):
        return self.pick(None, None, "packed", "packed", *FLOAT_TYPES)


def draw_integer_format(dice):
    bits, block = dice.pick(2, 4, 4, 8), dice.pick(0, 16, 32, 32, 64, 128, 256)
    options = {"bits": bits, "block": block, "zp": [dice.zero_points() for _ in range(3)]}
    if dice.chance(0.2):
        options["block_size"] = None if block else dice.pick(0, -1)
    prepacked = bits != 2 and dice.chance(0.3)
    options["legacy_shape"] = dice.chance(0.3)
    if dice.chance(0.5):  # The attribute wins over the flag.
        options["weights_prepacked"] = int(prepacked)
        options["weights_layout"] = dice.pick(None, "raw", "cuda")
    elif prepacked or options["legacy_shape"] or dice.chance(0.5):
        options["weights_prepacked"] = dice.pick(None, -1)
        options["weights_layout"] = "cuda" if prepacked else "raw"
    return options, 64 if prepacked else 8 // bits, prepacked


def draw_format(dice):
    """The options, what the sides must be multiples of, and whether loading rearranges weights."""
    kind = dice.pick("int", "int", "int", "int", "fp8", "fp8", *FP4_BLOCKS)
    if kind == "int":
        return draw_integer_format(dice)
    options = {"quant_type": kind, "weights_layout": dice.pick(None, "raw", "cuda")}
    if kind == "fp8":
        return options | {"block": dice.pick(0, 0, 0, 16, 32, 64, 128)}, 1, False
    if dice.chance(0.5):
        options["block_size"] = None
    if kind == "nvfp4" and dice.chance(0.4):
        return options | {"weights_prepacked": 1}, FP4_BLOCKS[kind], False
    return options | {"legacy_shape": dice.chance(0.7)}, FP4_BLOCKS[kind], True


def draw_activation(dice, may_have_fc3):
    kind = dice.pick("swiglu", "swiglu", "swiglu", "relu", "gelu", "silu", "identity", None)
    fc3 = may_have_fc3 and dice.chance(0.4)
    return {
        "activation_type": kind,
        "fc3": fc3,
        "swiglu_fusion": dice.pick(0, None) if fc3 and kind == "swiglu" else dice.pick(0, 1, 2),
        "activation_alpha": dice.pick(None, 0.5, 1.702),
        "activation_beta": dice.pick(None, -0.25, 1.0),
        "swiglu_limit": dice.pick(None, 1.5, 7.0),
    }


def draw_routing(dice, most_experts):
    experts = dice.count(dice.pick(8, 32, most_experts))
    mixer = experts > 1 and dice.chance(0.2)
    return {
        "experts": experts,
        "k": 2 if mixer else dice.count(min(experts, 32)),
        "use_sparse_mixer": int(mixer),
        "normalize_routing_weights": dice.pick(None, 0, 1, 1),
        "router_weights": dice.chance(0.25),
        "router_dtype": dice.pick(None, *FLOAT_TYPES),
    }


def draw_qmoe(dice):
    options, multiple, rearranged = draw_format(dice)
    hidden, inter = dice.side(multiple), dice.side(multiple)
    kind = options.get("quant_type", "int")
    # FC3 has no global scale.
    options |= draw_activation(dice, kind == "int" or (kind == "fp8" and options["block"] > 0))
    options |= draw_routing(dice, min(1024, (1 << 21) // (hidden * inter)))
    inputs = ["fc1_experts_bias", "fc1_scales", "fc2_zero_points", "fc2_global_scale"]
    inputs += [] if rearranged else ["fc1_experts_weights", "fc2_experts_weights"]
    options |= {"hidden": hidden, "inter": inter, "fed": inputs}
    return builders.qmoe, options, hidden * inter * options["k"]


def draw_matmul(dice):
    bits, block = dice.pick(2, 4, 4, 8), dice.pick(16, 32, 32, 64, 128, 512)
    prepacked = 0 if bits == 2 else dice.pick(0, 0, 0, 1, 2)
    n = dice.side(4 if prepacked == 1 else 1)
    k = dice.side(max(64, block) if prepacked else 1, most=2048)
    options = {
        "n": n,
        "k": k,
        "bits": bits,
        "block": block,
        "zp": dice.zero_points(),
        "g_idx": dice.pick(None, None, None, "plain", "padded"),
        "flat": dice.chance(0.3),
        "weight_prepacked": prepacked,
        "accuracy_level": dice.pick(0, 4),
        "fed": ["scales", "zero_points", "g_idx", "bias", *([] if prepacked else ["B"])],
    }
    return builders.matmul_nbits, options, n * k


def tie_logits(dice, feeds):
    if "router_probs" in feeds and dice.chance(0.25):
        logits = feeds["router_probs"]
        logits[:] = dice.rng.choice([-1, 0, 2, 2.015625], logits.shape)


def test_random_layer(tools, tmp_path, request, backend, draw):
    seed = request.config.getoption("--seed")
    dice = Dice(np.random.default_rng([seed, draw]))
    build, options, products = dice.pick(draw_qmoe, draw_qmoe, draw_qmoe, draw_matmul)(dice)
    options |= dice.types() | {"bias": dice.chance(0.6), "batched": dice.chance(0.2)}
    options["fed"] = options["fed"] if dice.chance(0.2) else ()
    external = dice.chance(0.3)
    print(f"pytest '{request.node.nodeid}' --seed={seed} --draws={draw + 1} --backend={backend}")
    print(f"{build.__name__}(rng, **{options}), {external=}")

    layer = build(dice.rng, **options)
    model = tools.compile(layer.save(tmp_path, external=external), *layer.flags)
    budget = MOST_SIMULATED_PRODUCTS if is_simulated(backend) else MOST_PRODUCTS
    most_tokens = min(max(budget // products, 6), 400)
    for tokens in (dice.count(4), int(dice.rng.integers(5, most_tokens))):
        leading = (2, tokens // 2) if options["batched"] else (tokens,)
        feeds = layer.feeds(dice.rng, *leading)
        tie_logits(dice, feeds)
        check_layer(tools, model, layer, feeds, backend)
