"""Runs on the original too: `run_converted.py FOLDER...` checks each converted net against `FOLDER.npz`."""

import runpy
import sys
import textwrap
import types
from contextlib import contextmanager

import numpy as np

if __name__ == "__main__":
    from paddle import fluid
else:
    from headrace import fluid


@contextmanager
def afresh():
    program = fluid.program_guard(fluid.Program(), fluid.Program())
    with fluid.scope_guard(fluid.Scope()), program, fluid.unique_name.guard():
        yield fluid.Executor(fluid.CPUPlace())


def module(folder):
    return types.SimpleNamespace(**runpy.run_path(f"{folder}/net.py"))


def by_model(folder, feed):
    with afresh() as exe:
        program, _, outputs = fluid.io.load_inference_model(str(folder), exe)
        return dict(zip([each.name for each in outputs], exe.run(program, feed=feed, fetch_list=outputs)))


def by_python(folder, feed, is_test=True):
    with afresh() as exe:
        net = module(folder)
        outputs = net.build(*net.inputs(), is_test=is_test)
        fluid.io.load_params(exe, str(folder))
        return exe.run(feed=feed, fetch_list=list(outputs) if isinstance(outputs, tuple) else [outputs])


def require_same(folder, feed, expected):
    given = by_model(folder, feed)
    assert list(given) == list(expected)
    for (name, wanted), rebuilt in zip(expected.items(), by_python(folder, feed)):
        for values in given[name], rebuilt:
            assert values.shape == (wanted.shape or (1,)), name
            np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=2e-5, err_msg=name)


def fine_tune(folder, batches):
    """By the lines in the docstring of net.py. Returns the losses and the parameters."""
    net, losses = module(folder), []
    lines = [line for line in net.__doc__.splitlines() if line.startswith("    ") and "import " not in line]
    with afresh():
        names = {"fluid": fluid, "net": net, "batches": batches, "print": lambda loss: losses.append(loss[0].item())}
        exec(textwrap.dedent("\n".join(lines)), names)
        parameters = fluid.default_main_program().global_block().all_parameters()
        return losses, {
            each.name: np.array(fluid.global_scope().find_var(each.name).get_tensor()) for each in parameters
        }


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        case = np.load(f"{folder}.npz")
        feed, expected = ({key[2:]: case[key] for key in case if key.startswith(side)} for side in ("i:", "o:"))
        require_same(folder, feed, expected)
        if "label" in case:
            losses, _ = fine_tune(folder, [dict(feed, label=case["label"])] * 30)
            assert np.mean(losses[-10:]) < np.mean(losses[:10]), losses
