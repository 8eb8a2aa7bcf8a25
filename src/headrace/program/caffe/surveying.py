"""Reading a prototxt past its unknown fields, so that all of them can be listed."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from headrace.errors import Fault, Origin, ProgramError, abridged
from headrace.files import as_path, path_text
from headrace.program import textproto
from headrace.program.caffe import prototxt
from headrace.program.caffe.prototxt import FilePath, NetText
from headrace.program.caffe.schema import pb


@dataclass(frozen=True)
class Survey:
    kind: str
    """`net`, `solver`, or `other` for text that has no field of either, such as a label map."""
    text: NetText | None
    """A net, without its faults."""
    faults: list[Fault]


def survey(path: FilePath) -> Survey:
    """Raises ProgramError for any other fault than an unknown field or word."""
    file = path_text(path)
    try:
        return Survey("net", prototxt.read_net(path), [])
    except ProgramError:
        if not as_path(path).is_file() or as_path(path).stat().st_size > prototxt.MOST_TEXT_BYTES:
            raise
        if not prototxt.looks_like_text(data := prototxt.read_bytes(path, "net", prototxt.MOST_TEXT_BYTES)):
            raise
    text = textproto.decoded(data, file)
    outermost = [each.path[0] for each in textproto.fields_in(text, file) if len(each.path) == 1]
    roots = {"net": pb.NetParameter.DESCRIPTOR, "solver": pb.SolverParameter.DESCRIPTOR}
    votes = {kind: sum(name in root.fields_by_name for name in outermost) for kind, root in roots.items()}
    if outermost and not any(votes.values()):
        return Survey("other", None, [])
    kind = max(votes, key=votes.__getitem__)
    fields = textproto.fields_in(text, file)
    found = [(field, problem) for field in fields if (problem := _problem(field, roots[kind]))]
    faults = [(Origin(file, field.line), abridged(problem)) for field, problem in found]
    if kind == "net":
        rest = textproto.without((field for field, _ in found), text)
        return Survey(kind, prototxt.parse_net(rest.encode(), file), faults)
    if not faults:
        prototxt.read_solver(path)
    return Survey(kind, None, faults)


def _problem(field: textproto.Field, root: Any) -> str:
    if (message := textproto.message_holding(field, root)) is None:  # an unknown field is reported, not what it holds
        return ""
    if (name := field.path[-1]) not in message.fields_by_name:
        return f"{message.name} has no field {name}{_guess(name, message.fields_by_name)}"
    words = message.fields_by_name[name].enum_type
    if words is not None and field.value.isidentifier() and field.value not in words.values_by_name:
        return f"{message.name}.{name} has no value {field.value}{_guess(field.value, words.values_by_name)}"
    return ""


def _guess(word: str, known: Any) -> str:
    # Half of a layer's fields end alike, which is no sign of a typo.
    stems = {name.removesuffix("_param"): name for name in known}
    close = [stems[stem] for stem in get_close_matches(word.removesuffix("_param"), stems, 1, 0.8)]
    return "".join(f": did you mean {each}?" for each in close)
