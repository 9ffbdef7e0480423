"""Reads the rows of runtime/tables/*.def."""

import re
from pathlib import Path

TABLES = Path(__file__).resolve().parents[2] / "runtime/tables"


def read_table(name: str, macro: str) -> list[list[str]]:
    """The cells of each row that takes one line. A string loses its quotes."""
    rows = re.findall(
        rf"^ *(?:{macro})\((.*)\)", (TABLES / f"{name}.def").read_text(), re.MULTILINE
    )
    return [[cell.strip(' "') for cell in re.findall(r' *"[^"]*"|[^,]+', row)] for row in rows]
