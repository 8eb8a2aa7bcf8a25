"""Prints kernels in the languages of the C family. A `Dialect` holds all that sets one apart."""

from headrace.backends.c.dialect import Dialect
from headrace.backends.c.printer import ENTRY, print_kernel

__all__ = ["ENTRY", "Dialect", "print_kernel"]
