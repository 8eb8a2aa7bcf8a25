"""Checks of what a script hands to the writer. Fluid's fetches are arrays, so one element stands for a number."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.errors import ProgramError, user_line


def misfit(name: str, expected: str, got: Any, hint: str = "") -> ProgramError:
    found = f"{got.dtype}{list(got.shape)}" if isinstance(got, np.ndarray) and got.size != 1 else reprlib.repr(got)
    return user_line().error(f"{name} must be {expected}, got {found}", hint)


def numbers(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, NotImplementedError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        is_symbolic = hasattr(value, "block")
        hint = "log what `Executor.run` fetches for this variable" if is_symbolic else ""
        raise misfit(name, "real numbers, in rows of one length", type(value) if is_symbolic else value, hint)
    if not array.size:
        raise misfit(name, "at least one number", array)
    return array


def number(name: str, value: Any) -> float:
    if isinstance(value, str):  # as read from a log, which VisualDL takes too
        try:
            return float(value)
        except ValueError:
            raise misfit(name, "a number", value) from None
    if (array := numbers(name, value)).size != 1:
        raise misfit(name, "one number", array, "take the mean, or log a histogram")
    return float(array.item())


def whole(name: str, value: Any, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    array = numbers(name, value)
    if array.size != 1 or not float(array.item()).is_integer():
        raise misfit(name, "a whole number", value)
    if not least <= (result := int(array.item())) <= most:
        raise misfit(name, f"at least {least}" if result < least else f"at most {most}", result)
    return result


def text(name: str, value: Any) -> str:
    """Text that UTF-8 can hold."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        raise misfit(name, "a string", value)
    return value.encode(errors="backslashreplace").decode()


def label(name: str, value: Any) -> str:
    if not (result := text(name, value)):
        raise misfit(name, "a name", value)
    return result
