"""Starting a run, or going on with one."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.extras import library
from headrace.files import PathName, as_path, is_draft, is_url
from headrace.models import programs
from headrace.models.catalogue import recipe_named
from headrace.models.data import parts
from headrace.models.data.batches import batch_count
from headrace.models.loop import CHECKPOINTS, Loop
from headrace.models.progress import say, say_progress
from headrace.models.recipe import Metrics, Recipe
from headrace.models.records import RECORD_FILE, Record, read_learned, read_record, write_record
from headrace.models.roles import Role
from headrace.models.settings import checked_settings, flag_of, settings_of


def train(
    model: str, data: PathName | None, output: PathName, held_out: PathName | None = None, **settings: Any
) -> Metrics:
    """Train into the folder `output`, from where an earlier call stopped if there was one. Returns the metrics.

    In a job of several processes, only the first trainer has any.
    """
    began, role, folder = time.monotonic(), Role(), _local_folder(output)
    kind = recipe_named(model)
    given = checked_settings(kind, settings)
    recipe = kind(**kind.defaults_for(given) | given)
    examples, described = _read(recipe, data, held_out)
    training, testing = examples.get("train", []), examples.get("held_out", [])
    if recipe.epochs and min(recipe.batch_size, len(training)) < role.trainers:
        raise user_line().error(f"a batch is too small to be divided among {role.trainers} trainers")

    record = Record(model, {name: getattr(recipe, name) for name in settings_of(kind)}, described)
    if (folder / RECORD_FILE).exists() and _has_work(folder):
        record = _continued(read_record(folder), record, folder)
        vars(recipe).update(read_learned(folder))
    else:
        recipe.fit(training)
    for name, each in examples.items():
        recipe.check(each, Origin(described[name]["path"]))
    for name in recipe.scored_with:
        library(name, "models")
    if record.is_finished:
        if role.is_first:
            say(f"{folder} has finished its {recipe.epochs} epochs already")
        return record.metrics if role.is_first else {}

    with fluid.scope_guard(fluid.Scope()), programs.building(recipe.seed) as (_, startup):
        with programs.made_by(recipe.loss):
            loss = recipe.loss()
            programs.seed_each_apart(startup)
            rate = programs.learning_rate(recipe, recipe.epochs * batch_count(len(training), recipe.batch_size))
            program = role.minimize(recipe.optimizer(rate), loss)
        weights = recipe.first_weights()
        if role.is_server:
            role.serve(weights)
            return {}
        if role.is_first:
            record.processes = role.trainers
            classes = f" of {len(recipe.learned['classes'])} classes" if "classes" in recipe.learned else ""
            say_progress(f"{len(training)} examples{classes} to train on, and {len(testing)} held out")
            write_record(_claimed(folder), record, recipe.learned)
        role.start(weights)
        Loop(recipe, role, folder, record, began).run(program, [loss, rate], training, testing)
        role.stop()
    return record.metrics if role.is_first else {}


def _local_folder(output: PathName) -> Path:
    if is_url(output):
        raise user_line().error(f"a run folder cannot be a URL, got {os.fsdecode(output)}", "copy it there afterwards")
    return as_path(output).absolute()


def _has_work(folder: Path) -> bool:
    """One that failed before it saved anything may be begun again, in any way."""
    return read_record(folder).epochs_done is not None or _has_checkpoints(folder)


def _has_checkpoints(folder: Path) -> bool:
    return any((folder / CHECKPOINTS).glob("*"))


def _claimed(folder: Path) -> Path:
    is_free = not folder.exists() or (folder.is_dir() and all(map(is_draft, folder.iterdir())))
    if not is_free and not (folder / RECORD_FILE).exists():
        raise Origin(str(folder)).error("this is neither a run nor an empty folder", "name a new one")
    return folder


def _read(
    recipe: Recipe[Any], data: PathName | None, held_out: PathName | None
) -> tuple[dict[str, list[Any]], dict[str, dict[str, Any]]]:
    """The parts' examples, and what the record says of them."""
    if data is None:
        if recipe.epochs or held_out is not None:
            raise user_line().error(f"{recipe.name} needs --data: {recipe.reads}")
        return {}, {}
    source = parts.training_part(as_path(data))
    other = parts.held_out_part(as_path(data)) if held_out is None else as_path(held_out)
    training = parts.read_part(recipe.read, source)
    training, testing = (
        parts.split(training, source) if other is None else (training, parts.read_part(recipe.read, other))
    )
    examples, paths = {"train": training, "held_out": testing}, {"train": source, "held_out": other or source}
    return examples, {
        name: {
            "path": str(paths[name].absolute()),
            "is_split": other is None,
            "examples": len(each),
            "sha256": parts.checksum(each),
        }
        for name, each in examples.items()
    }


def _continued(earlier: Record, asked: Record, folder: Path) -> Record:
    """Only the number of epochs may differ, and it cannot undo any."""
    changes = [f"the model {earlier.model}"] if earlier.model != asked.model else _changes(earlier, asked)
    if changes:
        hint = "give the same command to go on with it, or name a new folder"
        raise Origin(str(folder)).error(f"this is another run, which has {', '.join(changes)}", hint)
    if earlier.is_finished and asked.settings["epochs"] > earlier.settings["epochs"] and not _has_checkpoints(folder):
        raise Origin(str(folder)).error(
            "its checkpoints are gone, so it cannot be trained further", "name a new folder"
        )
    earlier.settings, earlier.data = asked.settings, asked.data
    return earlier


def _changes(earlier: Record, asked: Record) -> list[str]:
    def checksums(data: Mapping[str, Any]) -> list[str]:
        return [part["sha256"] for part in data.values()]

    changed = [name for name, value in earlier.settings.items() if value != asked.settings[name]]
    if "epochs" in changed and asked.settings["epochs"] > earlier.settings["epochs"]:
        changed.remove("epochs")
    changes = [f"{flag_of(name)} {earlier.settings[name]!r}" for name in changed]
    return changes + ["other data"] * (checksums(earlier.data) != checksums(asked.data))
