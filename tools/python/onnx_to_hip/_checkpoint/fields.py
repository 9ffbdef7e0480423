"""The fields of a JSON object, each checked as it is read."""

import json
from collections.abc import Mapping
from typing import Any

from .._messages import InputError

_LARGEST_FLOAT32 = 3.4e38
LARGEST_COUNT = 1 << 24


class Fields:
    """A field that is null counts as absent."""

    def __init__(self, values: Mapping[str, Any], prefix: str = "") -> None:
        self.values, self._prefix = values, prefix
        self.unread = {key for key, value in values.items() if value is not None}

    def _path(self, key: str) -> str:
        return self._prefix + key

    def refuse(self, key: str, expected: str) -> InputError:
        found = json.dumps(self.values[key]) if key in self.values else "missing"
        shortened = found if len(found) <= 60 else f"{found[:57]}..."
        return InputError(f"{self._path(key)} is {shortened}; expected {expected}")

    def spelling(self, *keys: str) -> str:
        """The one that is present. Several must agree."""
        first, *others = [key for key in keys if self.values.get(key) is not None] or keys[:1]
        for key in others:
            if self.get(key) != self.values[first]:
                raise self.refuse(key, f"the same as {first}")
        return first

    def get(self, key: str, default: object = None) -> Any:  # noqa: ANN401
        self.unread.discard(key)
        value = self.values.get(key)
        return default if value is None else value

    def count(self, key: str, default: object = None) -> int:
        value = self.get(key, default)
        if type(value) is not int or value < 1:
            raise self.refuse(key, "a positive integer")
        if value > LARGEST_COUNT:
            raise self.refuse(key, f"at most {LARGEST_COUNT}")
        return value

    def whole(self, key: str, default: object = None) -> int:
        value = self.get(key, default)
        if type(value) is not int or not 0 <= value <= LARGEST_COUNT:
            raise self.refuse(key, f"a whole number from 0 to {LARGEST_COUNT}")
        return value

    def number(self, key: str, default: object = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 <= value < _LARGEST_FLOAT32:
            raise self.refuse(key, "a number of 0 or more")
        return float(value)

    def positive(self, key: str, default: object = None) -> float:
        if not (value := self.number(key, default)):
            raise self.refuse(key, "a number above 0")
        return value

    def flag(self, key: str, default: object = None) -> bool:
        value = self.get(key, default)
        if value not in (True, False):
            raise self.refuse(key, "true or false")
        return bool(value)

    def require(self, key: str, *implemented: object) -> None:
        if self.get(key, implemented[0]) not in implemented:
            raise self.refuse(key, json.dumps(implemented[0]))

    def inner(self, key: str, default: object = None) -> "Fields":
        if not isinstance(values := self.get(key, default), dict):
            raise self.refuse(key, "an object")
        return Fields(values, f"{self._path(key)}.")

    def refuse_unread(self) -> None:
        if self.unread:
            raise self.refuse(min(self.unread), "no such field, as it is not implemented")
