from legacy.launching import PYTHON, printed, run_script, write

ORIGINAL = {"original/paddle/__init__.py": "__version__ = '3.0'", "original/paddle/nn.py": ""}


def test_aliases_are_our_modules_even_beside_the_original(tmp_path):
    write(tmp_path, ORIGINAL)
    source = """
        import importlib.util, sys
        sys.path.insert(0, "original")
        print(importlib.util.find_spec("paddle").name, importlib.util.find_spec("paddle.nn"))

        import paddle.fluid.layers, paddle.reader
        from paddle.fluid.layers import fc
        from headrace import fluid
        print(paddle.__version__, paddle.fluid is fluid, fc is fluid.layers.fc, callable(paddle.batch))
        print(paddle.fluid.layers.__name__, paddle.fluid.layers.__spec__.name)
        aliased = [module for name, module in sys.modules.items() if name.startswith("paddle")]
        print(all(module.__name__.startswith("headrace.") for module in aliased))

        for name in ["paddle.absent", "paddle.fluid.layers.absent"]:
            try:
                __import__(name)
            except ModuleNotFoundError as error:
                print(error.name, error)
    """
    assert run_script(tmp_path, source) == [
        "paddle None",
        "1.8.5 True True True",
        "headrace.fluid.layers headrace.fluid.layers",
        "True",
        "paddle.absent No module named 'paddle.absent': headrace does not provide it",
        "paddle.fluid.layers.absent No module named 'paddle.fluid.layers.absent': headrace does not provide it",
    ]


def test_install_aliases_replaces_a_loaded_original_and_reaches_children(tmp_path):
    source = """
        import subprocess, sys
        import paddle, headrace
        print(paddle.__version__)
        headrace.install_aliases()
        import paddle
        print(paddle.__version__, flush=True)
        subprocess.run([sys.executable, "-c", "import paddle, numpy; print(paddle.__version__, 'int' in vars(numpy))"])
    """
    write(tmp_path, {**ORIGINAL, "script.py": source})
    assert printed(tmp_path, *PYTHON, "script.py", PYTHONPATH="original") == ["3.0", "1.8.5", "1.8.5 False"]


def test_submodules_load_once_and_hide_no_function(tmp_path):
    write(
        tmp_path,
        {
            "new/__init__.py": "from new.batch import batch",
            "new/batch.py": "print('loaded', __name__)\ndef batch(): pass",
            "new/late.py": "print('loaded', __name__)",
        },
    )
    source = """
        import runpy
        from headrace.legacy.aliases import ALIASES
        ALIASES["old"] = "new"
        runpy.run_module("old.late", run_name="__main__")
        import old.batch, old.late, new.late
        print(callable(old.batch), old.late is new.late)
    """
    assert run_script(tmp_path, source) == ["loaded new.batch", "loaded __main__", "loaded new.late", "True True"]


def test_the_spellings_of_real_scripts(tmp_path):
    source = """
        import io
        import paddle.batch, paddle.version
        import paddle.fluid.core as core
        from paddle.fluid.layers import *
        from paddle.fluid.layers.loss import cross_entropy
        from paddle.fluid.layers.metric_op import accuracy
        print(io.__name__, fc.__name__, callable(paddle.batch), paddle.version.minor, core.CPUPlace())
        del fc
        from paddle.fluid.layers.nn import *
        print(fc.__name__, paddle.fluid.memory_optimize(paddle.fluid.Program()))
    """
    assert run_script(tmp_path, source) == ["io fc True 8 CPUPlace", "fc None"]
