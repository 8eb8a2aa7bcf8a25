"""Ways to look at a program."""

import json
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from headrace.files import atomic_write
from headrace.fluid.framework import Block, Program
from headrace.fluid.missing import missing_names


def pprint_program_codes(program_desc: Program) -> str:
    """Each block of a program, as `pprint_block_codes` gives it."""
    return "\n".join(map(pprint_block_codes, program_desc.blocks))


def pprint_block_codes(block_desc: Block, show_backward: bool = False) -> str:
    """A line for each operator, like an assignment.

    Unlike Fluid, it gives only the operators' types and variables: `print(program)` has the rest.
    """
    lines = [f"# block {block_desc.idx}, in {block_desc.parent_idx}"]
    for op in block_desc.ops:
        line = f"{', '.join(op.output_arg_names)} = {op.type}({', '.join(op.input_arg_names)})"
        if show_backward or "@GRAD" not in line:
            lines.append(line)
    return "\n".join(lines)


def draw_block_graphviz(block: Block, highlights: Sequence[str] | None = None, path: str = "./temp.dot") -> None:
    """Write a block as a Graphviz file. What matches one of the regular expressions in `highlights` is red.

    Unlike Fluid, it does not run `dot` on the file.
    """

    def node(key: str, label: str, shape: str) -> str:
        colour = "red" if any(re.match(pattern, label) for pattern in highlights or ()) else "black"
        return f"{key} [label={json.dumps(label, ensure_ascii=False)} shape={shape} color={colour}]"

    names = dict.fromkeys(chain.from_iterable(op.input_arg_names + op.output_arg_names for op in block.ops))
    keys = {name: f"v{number}" for number, name in enumerate(names)}
    lines = [node(key, name, "box") for name, key in keys.items()]
    for number, op in enumerate(block.ops):
        lines.append(node(f"op{number}", op.type, "ellipse"))
        lines += [f"{keys[name]} -> op{number}" for name in op.input_arg_names]
        lines += [f"op{number} -> {keys[name]}" for name in op.output_arg_names]
    with atomic_write(Path(path)) as file:
        file.write("\n".join(["digraph G {", *lines, "}\n"]).encode())


__getattr__ = missing_names("paddle.fluid.debugger")
