"""What follows the traceback of a script that stops."""

import pytest
from legacy.launching import HEADRACE_RUN, launch, printed, write


@pytest.mark.parametrize(
    ("statement", "habit"),
    [
        ("xrange(2)", "Python 2 had xrange"),
        ("import cPickle", "Python 2 had cPickle"),
        ("from itertools import izip", "Python 2 had itertools.izip"),
        ("{}.iteritems()", "Python 2 had iteritems"),
        ("sys.maxint", "Python 2 had sys.maxint"),
        ("{1: 2}.keys()[0]", "in Python 2 that dict_keys was a list"),
        ("random.shuffle(range(3))", "in Python 2 that range was a list"),
    ],
)
def test_the_hint_of_python_2_is_one_that_works(tmp_path, statement, habit):
    write(tmp_path, {"train.py": f"import random, sys\nif sys.argv: {statement}\nprint('done')"})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "train.py")
    assert status == 1
    assert errors.splitlines()[-1].startswith(f"hint: {habit}. ") and "--python2" in errors
    assert printed(tmp_path, *HEADRACE_RUN, "--python2", "train.py") == ["done"]


@pytest.mark.parametrize(
    ("flags", "source"), [([], "yrange(2)"), ([], "xrange(f'{2}')"), (["--python2"], "(1).iteritems()")]
)
def test_no_hint_where_the_flag_would_not_help(tmp_path, flags, source):
    write(tmp_path, {"train.py": source})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, *flags, "train.py")
    assert status == 1 and "hint: " not in errors


@pytest.mark.parametrize("dev_mode", ["", "1"])
def test_a_refusal_shows_only_the_users_frames(tmp_path, dev_mode):
    write(tmp_path, {"train.py": "import headrace\ndef load():\n    headrace.load('absent')\nload()"})
    errors = launch(tmp_path, *HEADRACE_RUN, "train.py", PYTHONDEVMODE=dev_mode)[2]
    assert errors.count('train.py", line') == 2 and errors.endswith("absent: there is no such file or folder\n")
    assert ("loading.py" in errors) == bool(dev_mode)
