import os
import venv

import pytest
from legacy.launching import HEADRACE_RUN, launch, run_script, write

WORK = """
    import numpy as np
    import paddle

    def work():
        print("%s %.1f" % (paddle.__version__, np.ones(1, np.float)), flush=True)
"""


def test_python_in_a_shell_command(tmp_path):
    write(tmp_path, {"child.py": WORK + "\n    work()"})
    source = "import os; os.system('python child.py && python -m child')"
    assert run_script(tmp_path, source, PATH=os.defpath) == ["1.8.5 1.0"] * 2


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(tmp_path, method):
    source = f"""{WORK}
    if __name__ == "__main__":
        import multiprocessing
        multiprocessing.get_context({method!r}).Process(target=work).start()
    """
    assert run_script(tmp_path, source) == ["1.8.5 1.0"]


def test_users_sitecustomize_still_runs(tmp_path):
    write(
        tmp_path,
        {
            "custom/sitecustomize.py": "print('customized', flush=True); mine = True",
            "child.py": "import sitecustomize; print(int(sitecustomize.mine), '__headrace__' in globals())",
        },
    )
    source = "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])"
    assert run_script(tmp_path, source, PYTHONPATH="custom") == ["customized", "customized", "1 True"]


def test_fault_in_users_sitecustomize_is_still_reported(tmp_path):
    source = "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])"
    write(tmp_path, {"custom/sitecustomize.py": "import absent", "script.py": source})
    _, _, errors = launch(tmp_path, *HEADRACE_RUN, "script.py", PYTHONPATH="custom")
    assert errors.count("No module named 'absent'") == 2


def test_python_without_headrace_is_undisturbed(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    write(tmp_path, {"child.py": "import sys; print([name for name in sys.modules if 'headrace' in name])"})
    source = "import subprocess; subprocess.run(['bare/bin/python', 'child.py'])"
    assert run_script(tmp_path, source, PYTHONPATH="") == ["[]"]
