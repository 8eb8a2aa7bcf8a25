import pytest

from headrace.arguments import require_among
from headrace.errors import ProgramError


@pytest.mark.parametrize("given", ["min", ["sum"], None])
def test_anything_but_a_choice_is_refused_at_the_users_line(given):
    with pytest.raises(ProgramError, match=r"test_arguments.py:\d+: mode must be one of sum, max, got"):
        require_among("mode", given, {"sum": sum, "max": max})
