"""Caffe's nets and solvers. No layer is set up, so no module is imported and no database opened."""

from pathlib import Path

from headrace.caffe import layer_type_list
from headrace.errors import ProgramError
from headrace.program.caffe.surveying import survey


def is_prototxt(path: Path) -> bool:
    """A browser saves one as deploy.prototxt.txt."""
    return path.name.lower().endswith((".prototxt", ".prototxt.txt"))


def check(path: Path) -> list[str]:
    try:
        found = survey(path)
    except ProgramError as error:
        message, *rest = str(error).splitlines()
        return [": ".join([message, *(line.removeprefix("hint: ") for line in rest if line.startswith("hint: "))])]
    known, layers = layer_type_list(), found.text.origins if found.text else ()
    faults = [
        *((each, "headrace has no layer of this type") for each in layers if each.type not in known),
        *found.faults,
    ]
    return [f"{origin}: {problem}" for origin, problem in sorted(faults, key=lambda fault: fault[0].line or 0)]
