"""Converting a model of one front end for another. This is the only package that may import several of them."""

from collections.abc import Sequence
from pathlib import Path

from headrace.conversion.destination import require_apart, require_unused, write_folder
from headrace.conversion.sources import Source, find_source, read
from headrace.errors import ProgramError

__all__ = ["convert"]


def convert(sources: Sequence[Path], target: str, output: Path) -> list[str]:
    """Returns what the user should know of the result. Raises ProgramError, and then has written nothing."""
    if target not in ("fluid", "onnx"):
        raise ProgramError(f"cannot convert to {target}: the targets are fluid and onnx")
    return (_to_fluid if target == "fluid" else _to_onnx)(find_source(sources), output)


def _to_fluid(source: Source, folder: Path) -> list[str]:
    from headrace.conversion import from_caffe, from_onnx, to_fluid, writing

    require_unused(folder)
    if source.format == "caffe":
        assert source.weights is not None
        network = from_caffe.describe(source.definition, source.weights)
        write_folder(folder, to_fluid.files_of(network))
        return network.notes
    trained = from_onnx.as_fluid(read(source)) if source.format == "onnx" else read(source)
    writing.write_fluid(trained, folder)
    return trained.notes


def _to_onnx(source: Source, path: Path) -> list[str]:
    from headrace.conversion.writing import resizable_inputs, write_onnx

    require_apart(path, source)
    trained = read(source)
    return trained.notes + write_onnx(trained, path, resizable_inputs(trained, source))
