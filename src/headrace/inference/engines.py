"""What runs a model: our own engine, or another that was found by entry point, with ours for the rest."""

from collections.abc import Callable

from headrace.errors import user_line
from headrace.inference.native import native_runnable
from headrace.inference.partition import OURS, Engine, Operation, Part, Runnable, Split, whole
from headrace.inference.trained import Trained

__all__ = ["Engine", "Operation", "Part", "Runnable", "find_engine", "parts_of", "runnable"]

GROUP = "headrace.engines"


def find_engine(name: str) -> Callable[..., Engine]:
    """What makes that engine."""
    from importlib.metadata import entry_points  # which is slow to import

    installed = entry_points(group=GROUP)
    if name not in installed.names:
        raise user_line().error(f"there is no engine {name!r}: the engines are {sorted({OURS, *installed.names})}")
    maker: Callable[..., Engine] = installed[name].load()
    return maker


def runnable(trained: Trained, engine: str | Engine | None, threads: int | None) -> Runnable:
    if engine is None or engine == OURS:
        return native_runnable(trained, threads)
    made = find_engine(engine)() if isinstance(engine, str) else engine
    if not isinstance(made, Engine):
        raise user_line().error(f"{made!r} is not an engine: one needs a name, `supports` and `build`")
    return Split(trained, made, threads)


def parts_of(trained: Trained, runner: Runnable) -> list[Part]:
    return runner.parts if isinstance(runner, Split) else [whole(trained)]
