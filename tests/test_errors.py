"""Which line counts as the user's."""

from legacy.launching import HEADRACE_RUN, PYTHON, launch, printed, run_script, write


def test_the_standard_library_is_passed_over(tmp_path):
    source = """\
        import collections, itertools
        from headrace.errors import user_line
        print(*collections.Counter(itertools.islice(iter(user_line, None), 1)))
    """
    assert run_script(tmp_path, source) == [f"{tmp_path / 'script.py'}:3"]


def test_our_generated_code_is_passed_over(tmp_path):
    write(tmp_path, {"script.py": "import paddle.fluid as fluid\nfluid.CUDAPlace(0)"})
    _, _, errors = launch(tmp_path, *HEADRACE_RUN, "script.py")
    assert "script.py:2: RuntimeWarning" in errors


def test_the_users_code_needs_no_file_and_may_have_a_standard_name(tmp_path):
    write(tmp_path, {"wave.py": "from headrace.errors import user_line\nprint(user_line())"})
    lines = printed(tmp_path, *PYTHON, "-c", "import wave; print(wave.user_line())")
    assert lines == [f"{tmp_path / 'wave.py'}:2", "<string>:1"]
