import pytest

from headrace import fluid
from headrace.backends.opencl.driver import devices


@pytest.fixture(autouse=True)
def device_and_fresh_programs():
    if not devices():
        pytest.skip("needs an OpenCL driver, such as pocl-opencl-icd")
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield
