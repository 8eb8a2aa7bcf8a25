"""A compiled deep-learning framework. Models are built with `from headrace import fluid`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace.execution import Sequences
    from headrace.inference import Model
    from headrace.loading import load

__version__ = "0.1.0"

__all__ = ["Model", "Sequences", "__version__", "install_aliases", "load", "load_ipython_extension"]

_HOMES = {"load": "loading", "Model": "inference", "Sequences": "execution"}


def __getattr__(name: str) -> Any:
    """On first use, since every process under `headrace run` imports this module, and some need no NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
    return getattr(import_module(f"headrace.{_HOMES[name]}"), name)


def install_aliases(*, old_habits: bool = False) -> None:
    """Make `import paddle` resolve to headrace, in this process and in the ones it starts.

    With `old_habits`, also do what `headrace run` does for old NumPy code: restore names such as `np.int`, and
    let one-element arrays pass for numbers in the modules that are imported from now on.
    """
    from headrace.legacy.activation import activate_in_running_program

    activate_in_running_program(old_habits)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext headrace`: the aliases and the old habits, in later cells too."""
    from headrace.legacy.activation import activate_in_ipython

    activate_in_ipython(shell)
