"""Saved programs, the files of their variables, and checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.errors import ProgramError, blame
from headrace.fluid.io.inference import MODEL_FILE
from headrace.graph import require
from headrace.ops.control.access import refuse_foreign_reach
from headrace.ops.control.define import ProgramOperator
from headrace.ops.registry import find_operator
from headrace.program import folders
from headrace.program.desc import OpDesc, VarType

_PICKLES = (".pdparams", ".pdopt")


def is_saved(path: Path) -> bool:
    """Whether a file that was found in a folder is a program or a checkpoint. A program may have any name."""
    if path.name == MODEL_FILE or path.suffix in (".pdmodel", *_PICKLES):
        return True
    if path.suffix in ("", ".pb", ".model") or "model" in path.name:
        with suppress(ProgramError):
            return bool(folders.read_program(path).blocks[0].ops)
    return False


def check(path: Path) -> list[str]:
    problems: list[str] = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except ProgramError as error:
            problems.append(str(error).replace("\nhint: ", ": "))

    with noting():
        if path.suffix in _PICKLES:
            folders.read_state(path)
            return []
        for block in folders.read_program(path).blocks:
            for op in block.ops:
                with noting(), blame(op.origin, op.type):
                    _check_operator(op)
            for var in block.vars.values():
                with noting():
                    if var.type == VarType.LOD_TENSOR and var.dtype == VarType.FP16:
                        problems.append(f"{path}: {var.name} is float16, which headrace does not run yet")
                    if var.type == VarType.LOD_TENSOR and var.persistable and _has_own_file(path, var.name):
                        folders.read_variables(path.parent, {var.name: var}, None)
    return problems


def _has_own_file(program: Path, name: str) -> bool:
    with suppress(OSError, ValueError):
        return (program.parent / name).is_file()
    return False


def _check_operator(op: OpDesc) -> None:
    if op.type in ("feed", "fetch"):
        return
    operator = find_operator(op.type)
    refuse_foreign_reach(op)
    require(op.type != "py_func", "its function was not saved with the program")
    if op.type.endswith("_grad"):  # it is lowered from the forward operator, which is checked too
        return
    operator.keywords(op.attrs)
    if not isinstance(operator, ProgramOperator):
        for slot, names in op.inputs.items():
            require(not names or slot in operator.kinds, f"the input {slot} is not supported")
