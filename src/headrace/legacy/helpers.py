"""What rewritten code finds in `__headrace__`."""

from headrace.legacy.old_calls import old_call, old_function
from headrace.legacy.scalars import Templates, argument, lenient, operand, stored, template

__all__ = ["Templates", "argument", "lenient", "old_call", "old_function", "operand", "stored", "template"]
