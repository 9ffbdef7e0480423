"""Ending the text before the first of some strings."""

from collections.abc import Sequence


class StopStrings:
    def __init__(self, strings: Sequence[str]) -> None:
        self._strings, self._held = strings, ""
        self.found: str | None = None

    def push(self, text: str) -> str:
        """Returns the text that is certain to come before any of them."""
        if self.found is not None:
            return ""
        text = self._held + text
        # The one that ends first, as it would if the text came letter by letter.
        matches = [(at + len(s), at, s) for s in self._strings if (at := text.find(s)) >= 0]
        if matches:
            _, start, self.found = min(matches)
            self._held = ""
            return text[:start]
        certain = next(
            (at for at in range(len(text)) if any(s.startswith(text[at:]) for s in self._strings)),
            len(text),
        )
        self._held = text[certain:]
        return text[:certain]

    def rest(self) -> str:
        """What is held back as the possible start of one."""
        held, self._held = self._held, ""
        return held
