"""Inference models: a pruned program whose feed and fetch operators list its inputs and outputs, and its variables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from headrace.errors import user_line
from headrace.fluid.backward import variable_names
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable, program_guard
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.io.variables import (
    PathName,
    as_path,
    get_program_persistable_vars,
    load_persistables,
    write_variables,
)
from headrace.fluid.layer_helper import LayerHelper
from headrace.notices import warn
from headrace.program import folders, pruning, wire
from headrace.program.desc import VarType

MODEL_FILE = "__model__"


def _in_folder(filename: PathName | None) -> str | None:
    """As in Fluid, only the last part of a file name counts."""
    return None if filename is None else as_path(filename).name


def _model_path(dirname: PathName, model_filename: PathName | None) -> Path:
    return as_path(dirname) / (_in_folder(model_filename) or MODEL_FILE)


def save_inference_model(
    dirname: PathName,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Executor,
    main_program: Program | None = None,
    model_filename: PathName | None = None,
    params_filename: PathName | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Save the part of the program that computes `target_vars` from those inputs. Returns its outputs' names.

    Without `export_for_deployment`, the whole program is saved, and its file's name ends in `.main_program`.

    Unlike Fluid, it adds its `scale` operators only to the saved copy, so that saving does not change your program. It
    warns if the model needs an input that is not listed.
    """
    given = [feeded_var_names] if isinstance(feeded_var_names, str) else feeded_var_names
    targets = [target_vars] if isinstance(target_vars, Variable) else list(target_vars)
    if not targets or not all(isinstance(target, Variable) for target in targets):
        raise user_line().error(f"target_vars must be one or more Variables, got {target_vars!r}")
    main, model_path = program_or_default(main_program), _model_path(dirname, model_filename)
    if export_for_deployment:
        program = _inference_program(main, variable_names(given, "feeded_var_names"), targets)
        outputs = program.desc.get_fetch_target_names()
    else:
        program, model_path = main.clone(), as_path(f"{model_path}.main_program")
        outputs = _copy_to_outputs(program, targets)

    variables = [] if program_only else [var._desc for var in get_program_persistable_vars(program)]
    write_variables(
        as_path(dirname), variables, _in_folder(params_filename), {model_path: program._desc}, has_counts=False
    )
    return outputs


def prepend_feed_ops(
    inference_program: Program, feed_target_names: Sequence[str], feed_holder_name: str = "feed"
) -> None:
    """Mark those variables as the model's inputs."""
    block = inference_program.global_block()
    holder = block.create_var(name=feed_holder_name, type=VarType.FEED_MINIBATCH, persistable=True)
    for column, name in enumerate(feed_target_names):
        block._insert_op(column, "feed", {"X": holder}, {"Out": name}, {"col": column})


def append_fetch_ops(
    inference_program: Program, fetch_target_names: Sequence[str], fetch_holder_name: str = "fetch"
) -> None:
    """Mark those variables as the model's outputs."""
    block = inference_program.global_block()
    holder = block.create_var(name=fetch_holder_name, type=VarType.FETCH_LIST, persistable=True)
    for column, name in enumerate(fetch_target_names):
        block.append_op("fetch", {"X": name}, {"Out": holder}, {"col": column})


def _copy_to_outputs(program: Program, targets: list[Variable]) -> list[str]:
    """Scripts and servers know the outputs by the names of these copies."""
    with program_guard(program):
        helpers = (LayerHelper("scale", name=f"save_infer_model/scale_{column}") for column in range(len(targets)))
        return [helper.emit("scale", {"X": target}).name for helper, target in zip(helpers, targets)]


def _inference_program(main: Program, feeds: list[str], targets: list[Variable]) -> Program:
    program = main._prune_with_input(feeds, targets)._inference_optimize()
    prepend_feed_ops(program, feeds)
    append_fetch_ops(program, _copy_to_outputs(program, targets))

    block = program.global_block()
    written = {name for op in block.ops for name in op.output_arg_names}
    if unfed := [name for name, var in block.vars.items() if name not in written and not var.persistable]:
        warn(f"the saved model also needs {unfed}, which feeded_var_names does not list")
    return program


def load_inference_model(
    dirname: PathName | None,
    executor: Executor,
    model_filename: PathName | None = None,
    params_filename: PathName | None = None,
    pserver_endpoints: None = None,
) -> list[Any]:
    """Load a model into the global scope. Returns its program, its inputs' names and its output variables.

    With no folder, the two file names are the files' contents.

    Unlike Fluid, the program need not be given exactly its feeds and fetches: any variable may be fetched, by name too.
    """
    if pserver_endpoints:
        raise user_line().error("pserver_endpoints is not supported", "leave it out: a saved model holds its tables")
    if dirname is not None:
        source = str(path := _model_path(dirname, model_filename))
        desc, params_filename = folders.read_program(path), _in_folder(params_filename)
    elif isinstance(model_filename, bytes):
        source = f"the model given at {user_line()}"
        desc = wire.parse_program(model_filename, source)
    else:
        raise user_line().error("with no dirname, model_filename must be the bytes of the model")

    feeds, fetches = pruning.inputs_and_outputs(desc, source)
    program = Program._construct_from_desc(desc)
    load_persistables(executor, dirname, program, params_filename)
    return [program, feeds, [program.global_block().var(name) for name in fetches]]
