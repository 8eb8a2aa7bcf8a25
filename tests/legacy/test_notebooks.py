import json

import pytest
from legacy.launching import HEADRACE, HEADRACE_RUN, PYTHON, WHILE_NUMPY_HAS_TOSTRING, launch, printed, write


def notebook(*cells, version="3.7.4", is_old_format=False):
    key = "input" if is_old_format else "source"
    listed = [{"cell_type": "markdown", "source": ["print 1"]}]
    listed += [{"cell_type": "code", key: text.splitlines(keepends=True), "outputs": []} for text in cells]
    body = {"worksheets": [{"cells": listed}]} if is_old_format else {"cells": listed}
    return json.dumps(body | {"metadata": {"language_info": {"name": "python", "version": version}}}).encode()


def test_its_cells_run_in_turn_with_the_aids(tmp_path):
    cells = (
        "import numpy as np, paddle.fluid, sys, helper",
        "",
        "x = np.ones(1)\nx",
        "print('%.1f 好' % x, np.int(2), *sys.argv[1:])",
    )
    content = b"\xef\xbb\xbf" + notebook(*cells)
    write(tmp_path, {"in/a b.ipynb": content, "in/helper.py": ""})
    assert printed(tmp_path, *HEADRACE_RUN, "in/a b.ipynb", "given") == ["1.0 好 2 given"]
    assert (tmp_path / "in/a b.ipynb").read_bytes() == content


def test_magics_and_commands(tmp_path):
    cells = (
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()\nname = 'made'",
        "if True:\n    !mkdir {name}\nlisted = !ls\n%cd -q made",
        "%%writefile a.py\nprint(1)",
        "import os\nprint(listed, os.listdir())",
    )
    write(tmp_path, {"a.ipynb": notebook(*cells)})
    status, output, errors = launch(tmp_path, *HEADRACE_RUN, "a.ipynb", IPYTHONDIR=str(tmp_path / ".ipython"))
    assert (status, output.splitlines()[-1:]) == (0, ["['a.ipynb', 'made'] ['a.py']"]), errors


@pytest.mark.parametrize(
    ("first", "options", "half"),
    [
        ("x = 1", {"version": "2.7.12"}, "0"),
        ("%pylab inline\nx = ones(1)\nif 0: print x\n!true", {"is_old_format": True}, "0"),
        ("from __future__ import division", {"version": "2.7.12"}, "0.5"),
    ],
)
def test_python_2(tmp_path, first, options, half):
    write(tmp_path, {"a.ipynb": notebook(first, "print(1 / 2)", "print(len(range(2) + [u'é']))", **options)})
    assert printed(tmp_path, *HEADRACE_RUN, "a.ipynb", IPYTHONDIR=str(tmp_path / ".ipython")) == [half, "3"]


def test_an_error_names_the_cell_and_ends_the_run(tmp_path):
    write(tmp_path, {"a.ipynb": notebook("x = 0", "\n1 / x", "print('after')")})
    status, output, errors = launch(tmp_path, *HEADRACE_RUN, "a.ipynb")
    assert (status, output) == (1, "") and 'a.ipynb [cell 2]", line 2' in errors and "legacy" not in errors


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cells": [1]}', b"\xff", notebook().replace(b'"python"', b'"R"')])
def test_a_bad_file_is_named(tmp_path, content):
    write(tmp_path, {"a.ipynb": content})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "a.ipynb")
    assert status == 1 and "a.ipynb: this" in errors and "Traceback" not in errors


def test_check_follows_names_from_cell_to_cell(tmp_path):
    write(tmp_path, {"a.ipynb": notebook("import paddle.fluid as fluid", "!ls\nprint fluid.nothing")})
    lines = launch(tmp_path, *HEADRACE, "check", "a.ipynb")[1].splitlines()
    assert lines[0].startswith("note: a.ipynb [cell 2]:2: needs translation")
    assert lines[1].startswith("a.ipynb [cell 2]:2: paddle.fluid.nothing")


def test_the_extension(tmp_path):
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in ["import numpy as np", "%load_ext headrace", "%reload_ext headrace", "import theano",
                     "print(theano.__name__, np.float(2), float(np.ones((1, 1))), np.ones(1, 'u1').tostring())"]:
            shell.run_cell(cell).raise_error()
    """
    write(tmp_path, {"session.py": script})
    said = printed(tmp_path, *PYTHON, "session.py", IPYTHONDIR=str(tmp_path / ".ipython"), **WHILE_NUMPY_HAS_TOSTRING)
    assert said == [r"headrace.theano 2.0 1.0 b'\x01'"]


def test_timed_code_is_translated(tmp_path):
    write(
        tmp_path, {"a.ipynb": notebook("%%time\nprint 1 / 2", "if 1:\n    %time x = 3 / 2\nprint x", version="2.7.12")}
    )
    assert printed(tmp_path, *HEADRACE_RUN, "a.ipynb") == ["0", "1"]
