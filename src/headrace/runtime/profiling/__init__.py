"""Where a program's time goes: by operator and line as a table, and by thread as a trace."""

from headrace.runtime.profiling.profile import Profile
from headrace.runtime.profiling.rows import Activity, Operator, Row
