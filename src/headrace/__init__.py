"""A compiled deep-learning framework. Models are built with `from headrace import fluid`."""

__version__ = "0.1.0"


def install_aliases(*, old_habits: bool = False) -> None:
    """Make `import paddle` resolve to headrace, in this process and in the ones it starts.

    With `old_habits`, also do what `headrace run` does for old NumPy code: restore names such as `np.int`, and
    let one-element arrays pass for numbers in the modules that are imported from now on.
    """
    from headrace.legacy.activation import activate

    activate(old_habits=old_habits)
