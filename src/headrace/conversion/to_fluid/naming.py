"""Names from the source, made fit for Fluid's variables, for files and for Python."""

import keyword
import re
from collections.abc import Callable
from itertools import chain, count

from headrace.conversion.calls import Input, Network

_LONGEST = 100
_FLUIDS_OWN = re.compile(r"feed|fetch|.*@.*|.*\.tmp_\d+|_generated_var_\d+")


def word(text: str) -> str:
    """Of ASCII letters, digits and `_` alone. A long one keeps its end, which tells a layer's parameters apart."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[-_LONGEST:].strip("_") or "blob"


def identifier(text: str) -> str:
    name = word(text)
    return f"blob_{name}" if name[0].isdigit() else f"{name}_" if keyword.iskeyword(name) else name


def first_free(name: str, is_taken: Callable[[str], bool]) -> str:
    return next(each for each in chain([name], (f"{name}_{number}" for number in count(2))) if not is_taken(each))


def make_names_legal(network: Network) -> None:
    """Of the inputs, outputs and parameters. The last are files too, perhaps where case does not count."""
    taken: set[str] = set()

    def public(name: str, role: str) -> str:
        is_legal = name and name.isprintable() and not _FLUIDS_OWN.fullmatch(name)
        taken.add(new := first_free(name if is_legal else f"{word(name)}_{role}", taken.__contains__))
        if new != name:
            network.notes.append(f"the {role} {name!r} is called {new!r} in Fluid")
        return new

    for each in network.inputs:
        each.name = public(each.name, "input")
    network.outputs = [
        (node.name if isinstance(node, Input) and node.name == name else public(name, "output"), node)
        for name, node in network.outputs
    ]
    folded = {name.lower() for name in taken}
    for parameter in network.parameters():
        parameter.name = first_free(word(parameter.name), lambda name: name.lower() in folded)
        folded.add(parameter.name.lower())
