"""Rewrites the manual's tables of what is supported, from runtime/tables and the tests."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tools/amd"))

from model_families import FAMILIES  # noqa: E402
from tables import read_table  # noqa: E402

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def type_name(cell):
    return {"ANY": "Any float type", "NONE": "None"}.get(cell, f"`{cell.lower()}`")


def formats():
    rows = read_table("formats", "X")
    fast = [row for row in rows if row[1].isdigit()]
    yield "Format", "Codes", "Scales", "Block size", "Fast with"
    for _, name, _, codes, bits, scales, block, square, _ in (r for r in rows if r not in fast):
        blocks = "A power of two from 16, " + ("square" if square == "true" else "or a whole row")
        matching = [r for r in fast if r[1:3] == [bits, codes] and r[4] in (scales, "ANY")]
        yield (
            f"`{name}`",
            f"{bits}-bit integers" if codes == "NONE" else type_name(codes),
            type_name(scales),
            {"RT_ANY_BLOCK": blocks, "0": "None"}.get(block, f"{block}, dividing K"),
            ", ".join(dict.fromkeys(type_name(row[3]) for row in matching)) or "None",
        )


SIGNATURES = {
    "Converts": "Floats, integers or bools, to any of them",
    "Numbers": "Floats or integers",
    "Floats": "Floats",
    "Compares": "Floats, integers or bools, to bools",
    "Bools": "Bools",
    "Selects": "A bool, and two of any one type",
}


def elementwise():
    yield "Operators", "Types"
    operators = {}
    for name, _, _, signature, *_ in read_table("elementwise", "ELEMENTWISE|OWN_SCHEMA"):
        operators.setdefault(signature, []).append(f"`{name}`")
    for signature, names in operators.items():
        yield ", ".join(name for name in names if name != "`GeluTanh`"), SIGNATURES[signature]


def targets():
    yield "Target", "Family", "Cards"
    for chip, family, *_, cards in read_table("targets", "TARGET"):
        if chip.startswith("gfx"):
            yield chip, family.upper(), cards


def models():
    yield "`model_type`", "Such as", "Tested with"
    for family in FAMILIES:
        trained = f", and the trained {family.trained}" if family.trained else ""
        exported = ", also as onnxruntime-genai exports them" if family.exports else ""
        names = ", ".join(f"`{name}`" for name in family.model_types)
        yield names, family.such_as, f"Tiny random models{trained}{exported}"


TABLES = {table.__name__: table for table in (formats, elementwise, targets, models)}


def with_current_tables(page):
    def fill(marker):
        head, *rows = (f"| {' | '.join(row)} |" for row in TABLES[marker[1]]())
        rule = "|---" * (head.count("|") - 1) + "|"
        return "\n".join([f"<!-- {marker[1]} -->", "", head, rule, *rows, "", "<!-- end -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, page.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_current_tables(each))
