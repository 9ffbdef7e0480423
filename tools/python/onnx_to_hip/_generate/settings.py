"""How to choose tokens and when to stop: the command line's settings over the model's own."""

import math
import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._checkpoint.hub import GENERATION_CONFIG
from .._messages import note
from .._text_files import read_json_if_present, unexpected
from .export import CONFIG


@dataclass(frozen=True)
class Rule:
    kind: Callable[[str], float]
    expected: str
    fits: Callable[[float], bool]

    def accepts(self, value: Any) -> bool:  # noqa: ANN401
        kind = numbers.Integral if self.kind is int else numbers.Real
        is_number: bool = isinstance(value, kind) and not isinstance(value, bool)
        return is_number and self.fits(value)


# By their names in the model's files.
RULES = {
    "temperature": Rule(float, "a finite number from 0", lambda value: 0 <= value < math.inf),
    "top_k": Rule(int, "a whole number from 0", lambda count: count >= 0),
    "top_p": Rule(float, "a number above 0 and at most 1", lambda share: 0 < share <= 1),
    "min_p": Rule(float, "a number from 0 to 1", lambda share: 0 <= share <= 1),
    "repetition_penalty": Rule(float, "a number from 0.01 to 100", lambda by: 0.01 <= by <= 100),
    "presence_penalty": Rule(float, "a number from -2 to 2", lambda by: -2 <= by <= 2),
    "frequency_penalty": Rule(float, "a number from -2 to 2", lambda by: -2 <= by <= 2),
    "max_new_tokens": Rule(int, "a whole number from 1", lambda count: count >= 1),
}
_FILTERS = ("top_k", "top_p", "min_p")
_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
# Each with the value that turns it off.
_NOT_APPLIED = {
    **dict.fromkeys(("num_beams", "typical_p"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "min_length", "min_new_tokens", "penalty_alpha"), 0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("bad_words_ids", "suppress_tokens", "sequence_bias"), None),
}


@dataclass(frozen=True)
class Settings:
    temperature: float = 0
    """0 takes the likeliest token."""
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    max_new_tokens: int = 2048
    stop_strings: tuple[str, ...] = ()

    def as_options(self, given: Collection[str]) -> list[str]:
        """Those that bear on the choice of tokens, if they do something or were given."""
        sampled = ("temperature", *_FILTERS) if self.temperature else ()
        return [
            f"--{name.replace('_', '-')} {getattr(self, name):g}"
            for name in (*sampled, *_PENALTIES)
            if name in given or getattr(self, name) != getattr(Settings, name)
        ]


def _checked(name: str, path: Path, value: Any) -> Any:  # noqa: ANN401
    if name == "do_sample":
        expected, fits = "true or false", type(value) is bool
    elif name == "stop_strings":
        value = tuple(value) if isinstance(value, list) else (value,)
        expected, fits = "some text", all(isinstance(text, str) and text for text in value)
    else:
        value = 0 if (name, value) == ("top_k", -1) else value  # As vLLM spells "off".
        rule = RULES[name]
        expected, fits = rule.expected, rule.accepts(value)
    if not fits:
        raise unexpected(path, name, value, expected)
    return value


def stated_by_model(folder: Path) -> dict[str, Any]:
    """An export's own settings come before those that it has from its checkpoint."""
    search = read_json_if_present(folder / CONFIG).get("search") or {}
    if not isinstance(search, dict):
        raise unexpected(folder / CONFIG, "search", search, "an object")
    files = {GENERATION_CONFIG: read_json_if_present(folder / GENERATION_CONFIG), CONFIG: search}
    stated = {
        name: (folder / file, value)
        for file, values in files.items()
        for name, value in values.items()
        if value is not None
    }
    for name, (path, value) in stated.items():
        if name in _NOT_APPLIED and value and value != _NOT_APPLIED[name]:
            note(f"{path} sets {name}, which is not applied")

    def checked(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: _checked(name, *stated[name]) for name in names if name in stated}

    own = checked((*_PENALTIES, "max_new_tokens", "stop_strings"))
    # A model that does not sample has only placeholders there, such as a top_k of 1.
    if checked(("do_sample",)).get("do_sample"):
        own |= {"temperature": 1} | checked(("temperature", *_FILTERS))
    return own


def choose_settings(stated: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
    settings = Settings(**stated)
    if not settings.temperature and any(name in given for name in _FILTERS):
        settings = replace(settings, temperature=1)
    return replace(settings, **given)
