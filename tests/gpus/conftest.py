import pytest
from gpus.on_device import DEVICE, IS_STAND_IN

from headrace import fluid
from headrace.execution.devices import Choice, count_of

if IS_STAND_IN:
    from gpus.stand_in import install

    install()


@pytest.fixture(autouse=True)
def device_and_fresh_programs():
    if DEVICE == "opencl" and not count_of(DEVICE):
        pytest.skip("needs an OpenCL driver, such as pocl-opencl-icd")
    Choice.named(DEVICE)  # one that was asked for must be there
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield
