"""Converting a model of one front end for another. This is the only package that may import several of them."""

from collections.abc import Sequence
from pathlib import Path

from headrace.conversion.destination import require_unused, write_folder
from headrace.errors import Origin, ProgramError

__all__ = ["convert"]

_OTHER_SOURCES = {".onnx": "an ONNX model", ".pdmodel": "a Fluid model"}


def convert(sources: Sequence[Path], target: str, folder: Path) -> list[str]:
    """Returns what the user should know of the result. Raises ProgramError, and then has written nothing."""
    from headrace.conversion import from_caffe, to_fluid

    if target != "fluid":
        raise ProgramError(f"cannot convert to {target}: the only target so far is fluid")
    first = sources[0]
    if (
        kind := "a folder"
        if first.is_dir()
        else "a Fluid model"
        if first.name == "__model__"
        else _OTHER_SOURCES.get(first.suffix)
    ):
        raise Origin(str(first)).error(f"is {kind}, and only Caffe's nets can be converted so far")
    if len(sources) != 2:
        raise ProgramError(f"a Caffe model is two files, the prototxt and the caffemodel; got {len(sources)}")
    require_unused(folder)
    network = from_caffe.describe(*sources)
    write_folder(folder, to_fluid.files_of(network))
    return network.notes
