"""Writing a trained model in a format."""

from collections.abc import Container
from pathlib import Path

from headrace.conversion.destination import filling, writing_to
from headrace.conversion.sources import Source
from headrace.errors import Origin
from headrace.extras import library
from headrace.fluid.io.inference import MODEL_FILE
from headrace.fluid.io.tables import saving_tables
from headrace.inference import Trained
from headrace.onnx.writing import export
from headrace.program import folders
from headrace.program.desc import NOT_DATA
from headrace.program.tensors import TensorRecord


def write_fluid(trained: Trained, folder: Path) -> None:
    """As an inference model with a file for each variable. The folder must be new or empty."""
    declared = (var for block in trained.program.blocks for var in block.vars.values())
    saved = {var.name: var for var in declared if var.persistable and var.type not in NOT_DATA}
    tables = [name for name, var in saved.items() if var.is_growing_table]
    if MODEL_FILE in saved:
        raise Origin(trained.source).error(f"the variable {MODEL_FILE} has the name of the program's file")
    records = {name: _record(trained, name) for name in saved if name not in tables}
    with filling(folder) as place, saving_tables(place, tables, trained.scope, has_counts=False) as manifests:
        files = folders.variable_files(place, list(records), None)
        contents: dict[Path, folders.Content] = {path: [records[name]] for path, [name] in files.items()}
        folders.write_files({**contents, **manifests, place / MODEL_FILE: trained.program})


def _record(trained: Trained, name: str) -> TensorRecord:
    tensor = trained.scope.find(name)
    if tensor is None or tensor.storage is None:
        raise Origin(trained.source).error(f"the persistable variable {name} has no value")
    return TensorRecord(tensor.storage.array, [list(map(int, level)) for level in tensor.offsets])


def resizable_inputs(trained: Trained, source: Source) -> list[str]:
    """The sizes in a prototxt are only those to begin with, and what its layers can resize is left unchecked."""
    declared = trained.program.blocks[0].vars
    return [x.name for x in trained.inputs if source.format == "caffe" and not declared[x.name].need_check_feed]


def write_onnx(trained: Trained, path: Path, resizable: Container[str] = ()) -> list[str]:
    """Replaces any file of that name, once the new one is whole. Returns what the user should know of the result."""
    library("onnx", "onnx")
    if path.is_dir():
        raise Origin(str(path)).error(
            "is a folder, and an ONNX model is a file", f"name one, such as {path}/model.onnx"
        )
    model, notes = export(trained, resizable)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
    return notes
