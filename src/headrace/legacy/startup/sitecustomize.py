"""Runs at the start of every Python below `headrace run`, so it must be silent in any version, 2.7 included."""

import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]

# Python runs only the first sitecustomize on the path, so run the one that this file hides.
this_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if not str(error).rstrip("'").endswith(__name__):
        raise
finally:
    sys.modules.setdefault(__name__, this_module)
    if sys.hexversion >= 0x030A0000:
        try:
            from headrace.legacy.activation import activate_in_child
        except ImportError:
            pass  # Another Python, with no headrace.
        else:
            activate_in_child()
