"""Where Fluid gives variables their arithmetic."""

__all__ = ["monkey_patch_variable"]


def monkey_patch_variable() -> None:
    """Has no effect: a Variable has its arithmetic and comparisons from the start."""
