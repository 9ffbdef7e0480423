"""What config.json says of each layer's mixer, the part that looks at earlier tokens."""

import functools
from dataclasses import dataclass, replace

from .._messages import one_of
from .families import CONVOLUTION, DELTA_RULE, FULL, WINDOWED
from .family_fields import FamilyFields
from .fields import Fields
from .rotary import Rotary, read_rotary


@dataclass(frozen=True)
class AttentionConfig:
    heads: int
    kv_heads: int
    size: int
    scale: float
    rotary: Rotary
    window: int | None
    bias: bool
    head_norms: bool
    keys_are_values: bool
    """One matrix gives both, and they part at their norms."""
    lender: int | None = None
    """The layer whose keys and values it uses in place of its own."""


@dataclass(frozen=True)
class LatentConfig:
    """A head's key has a plain part of its own, and a turned one that all heads share."""

    heads: int
    query_rank: int | None
    rank: int
    plain_size: int
    turned_size: int
    value_size: int
    rotary: Rotary
    interleaved: bool
    bias: bool

    @property
    def size(self) -> int:
        return self.plain_size + self.turned_size

    @property
    def scale(self) -> float:
        return float(self.size**-0.5 * self.rotary.sharpening)


@dataclass(frozen=True)
class DeltaRuleConfig:
    key_heads: int
    key_size: int
    value_heads: int
    value_size: int
    taps: int

    @property
    def widths(self) -> tuple[int, int, int]:
        """Of the queries, the keys and the values."""
        keys = self.key_heads * self.key_size
        return keys, keys, self.value_heads * self.value_size


@dataclass(frozen=True)
class ConvolutionConfig:
    taps: int
    bias: bool


MixerConfig = AttentionConfig | LatentConfig | DeltaRuleConfig | ConvolutionConfig


def _even(fields: Fields, key: str, default: int | None = None) -> int:
    if (size := fields.count(key, default)) % 2:
        raise fields.refuse(key, "an even size of a head")
    return size


def _divisor(fields: Fields, key: str, default: int, heads: int) -> int:
    if heads % (divisor := fields.count(key, default)):
        raise fields.refuse(key, f"a divisor of the {heads} heads")
    return divisor


def _taps(fields: Fields, key: str) -> int:
    if (taps := fields.count(key)) < 2:
        raise fields.refuse(key, "2 or more")
    return taps


def head_shape(fields: FamilyFields) -> tuple[int, int, int]:
    """The heads of queries, those of keys, and their size, unless a layer has its own."""
    heads = fields.count("num_attention_heads")
    size = _even(fields, "head_dim", fields.count("hidden_size") // heads)
    return heads, _divisor(fields, "num_key_value_heads", heads, heads), size


class _Reader:
    def __init__(self, fields: FamilyFields) -> None:
        self._fields, self._family = fields, fields.family
        self._rotary = functools.cache(functools.partial(read_rotary, fields))
        self._window = self._read_window()

    def _read_window(self) -> int | None:
        fields = self._fields
        if not fields.has("sliding_window"):
            return None
        fields.get("sliding_window")
        is_used = fields.own_flag("use_sliding_window", True)
        return fields.count_unless_null("sliding_window") if is_used else None

    def kinds(self, layers: int) -> list[str]:
        fields, is_full, other = self._fields, self._family.is_full, self._family.other_layers
        if other == WINDOWED and not self._window:
            other = FULL
        usual = [FULL if is_full and is_full(number, fields) else other for number in range(layers)]
        known = dict.fromkeys((FULL, other) if is_full else (other,))
        kinds = fields.get("layer_types", usual)
        is_known = isinstance(kinds, list) and all(kind in list(known) for kind in kinds)
        if not is_known or len(kinds) != layers:
            raise fields.refuse("layer_types", f"{one_of(known)} for each of {layers} layers")
        # transformers ends a Gemma with full attention, whatever the list says.
        return [*kinds[:-1], FULL if self._family.sandwich else kinds[-1]]

    def _own_heads(self, number: int, kind: str) -> tuple[int, int, int]:
        fields, (heads, kv_heads, size) = self._fields, head_shape(self._fields)
        if not fields.has("global_head_dim"):
            return heads, kv_heads, size
        wide = _even(fields, "global_head_dim")
        few = _divisor(fields, "num_global_key_value_heads", kv_heads, heads)
        if "per_layer_config" not in fields.values:
            if kind != FULL:
                return heads, kv_heads, size
            return heads, few if fields.flag("attention_k_eq_v") else kv_heads, wide
        layers = fields.inner("per_layer_config", {})
        if not all(key.isascii() and key.isdigit() and len(key) < 9 for key in layers.values):
            raise fields.refuse("per_layer_config", "layers' numbers as its keys")
        own = layers.inner(next((key for key in layers.values if int(key) == number), ""), {})
        kv_heads = _divisor(own, "num_key_value_heads", kv_heads, heads)
        size = _even(own, "head_dim", size)
        own.refuse_unread()
        return heads, kv_heads, size

    def _attention(self, number: int, kind: str) -> AttentionConfig:
        fields, family = self._fields, self._family
        heads, kv_heads, size = self._own_heads(number, kind)
        head_norms = fields.own_flag("use_qk_norm", family.head_norms)
        fields.require("use_qk_norm", head_norms)
        has_window = kind == WINDOWED and (self._window or 0) < fields.positions
        return AttentionConfig(
            heads,
            kv_heads,
            size,
            fields.own_positive("attention_multiplier", 1 if family.sandwich else size**-0.5),
            self._rotary(kind if family.sandwich else FULL, size),
            self._window if has_window else None,
            bias=fields.own_flag("attention_bias") or fields.own_flag("qkv_bias"),
            head_norms=head_norms,
            keys_are_values=fields.own_flag("attention_k_eq_v") and kind == FULL,
        )

    def _latent(self) -> LatentConfig:
        fields, heads = self._fields, self._fields.count("num_attention_heads")
        plain, turned = fields.count("qk_nope_head_dim"), _even(fields, "qk_rope_head_dim")
        fields.require("num_key_value_heads", heads)
        fields.require("qk_head_dim", plain + turned)
        fields.require("head_dim", turned)
        return LatentConfig(
            heads,
            fields.count_unless_null("q_lora_rank"),
            fields.count("kv_lora_rank"),
            plain,
            turned,
            fields.count("v_head_dim"),
            self._rotary(FULL, turned),
            fields.flag("rope_interleave"),
            fields.flag("attention_bias"),
        )

    def _delta_rule(self) -> DeltaRuleConfig:
        fields, heads = self._fields, self._fields.count("linear_num_value_heads")
        return DeltaRuleConfig(
            _divisor(fields, "linear_num_key_heads", heads, heads),
            fields.count("linear_key_head_dim"),
            heads,
            fields.count("linear_value_head_dim"),
            _taps(fields, "linear_conv_kernel_dim"),
        )

    def mixer(self, number: int, kind: str) -> MixerConfig:
        fields = self._fields
        if kind == DELTA_RULE:
            return self._delta_rule()
        if kind == CONVOLUTION:
            return ConvolutionConfig(_taps(fields, "conv_L_cache"), fields.flag("conv_bias"))
        return self._latent() if fields.has("kv_lora_rank") else self._attention(number, kind)


def mixer_configs(fields: FamilyFields, layers: int) -> list[MixerConfig]:
    reader = _Reader(fields)
    kinds = reader.kinds(layers)
    if not {FULL, WINDOWED} & set(kinds):
        raise fields.refuse("layer_types", f"at least one layer of {FULL}")
    if fields.family.other_layers not in kinds:
        reader.mixer(layers, fields.family.other_layers)  # Its fields are known, though unused.
    mixers = [reader.mixer(number, kind) for number, kind in enumerate(kinds)]

    # The last layers may use the cache of the last layer of their kind that has one.
    owners = max(layers - fields.own_whole("num_kv_shared_layers"), 0)
    lenders = {kind: number for number, kind in enumerate(kinds[:owners])}
    for number in range(owners, layers):
        lender, own = lenders.get(kinds[number]), mixers[number]
        if lender is None or mixers[lender] != own or not isinstance(own, AttentionConfig):
            expected = f"a count that leaves a cache of its kind and shape for layer {number}"
            raise fields.refuse("num_kv_shared_layers", expected)
        mixers[number] = replace(own, lender=lender)
    return mixers
