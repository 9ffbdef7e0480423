"""What the tool says on stderr. Only the model's text goes to stdout."""

from .._command_line import say

PROGRAM = "hip-generate"


def report(text: str) -> None:
    say(PROGRAM, text)


def note(text: str) -> None:
    report(f"note: {text}")


def counted(tokens: int) -> str:
    return f"{tokens} token" if tokens == 1 else f"{tokens} tokens"
