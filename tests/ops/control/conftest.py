from fluid.conftest import fresh_programs  # noqa: F401
