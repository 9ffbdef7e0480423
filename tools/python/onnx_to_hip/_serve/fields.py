"""Reading a request's JSON. Whatever is left unread is refused, so that nothing is ignored."""

import json
from collections.abc import Callable, Collection
from typing import Any, NoReturn, Self

from .._generate.settings import Rule
from .._messages import one_of


class RefusalError(Exception):
    """Becomes an error as OpenAI's API words them."""

    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code

    def as_json(self) -> dict[str, object]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }


def shown(value: object) -> str:
    text = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def refuse(param: str, value: object, expected: str) -> NoReturn:
    raise RefusalError(f"{param} is {shown(value)}, expected {expected}", param)


def parse_strictly(text: str | bytes) -> Any:  # noqa: ANN401
    """Raises ValueError for what Python's JSON has beyond the standard, and half characters."""
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


class Fields:
    """An object, in which null is as good as absent."""

    def __init__(self, values: object, path: str = "") -> None:
        if not isinstance(values, dict):
            refuse(path or "the body", values, "an object")
        self._left = {name: value for name, value in values.items() if value is not None}
        self._prefix = path and f"{path}."

    def name_of(self, name: str) -> str:
        return self._prefix + name

    def take(
        self,
        name: str,
        expected: str = "",
        fits: Callable[[Any], object] = lambda _: True,
        required: bool = False,
    ) -> Any:  # noqa: ANN401
        """None if it is absent."""
        value = self._left.pop(name, None)
        if required if value is None else not fits(value):
            refuse(self.name_of(name), value, expected)
        return value

    def text(self, name: str, required: bool = False) -> Any:  # noqa: ANN401
        return self.take(name, "a string", lambda value: isinstance(value, str), required)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.take(name, "true or false", lambda value: isinstance(value, bool))
        return default if value is None else bool(value)

    def number(self, name: str, rule: Rule) -> Any:  # noqa: ANN401
        return self.take(name, rule.expected, rule.accepts)

    def count(self, name: str, least: int, most: int) -> int | None:
        rule = Rule(int, f"a whole number from {least} to {most}", lambda n: least <= n <= most)
        count: int | None = self.number(name, rule)
        return count

    def choice(self, name: str, allowed: Collection[object], required: bool = False) -> Any:  # noqa: ANN401
        def fits(value: object) -> bool:
            return any(type(value) is type(one) and value == one for one in allowed)

        return self.take(name, one_of(map(json.dumps, allowed)), fits, required)

    def inner(self, name: str, required: bool = False) -> Self:
        value = self.take(name, "an object", required=required)
        return type(self)({} if value is None else value, self.name_of(name))

    def each(self, name: str) -> list[Self]:
        values = self.take(name, "a list", lambda value: isinstance(value, list)) or []
        return [type(self)(one, f"{self.name_of(name)}[{at}]") for at, one in enumerate(values)]

    def finish(self) -> None:
        for name in map(self.name_of, self._left):
            raise RefusalError(
                f"{shown(name)} is not supported", name[:200], code="unsupported_parameter"
            )
