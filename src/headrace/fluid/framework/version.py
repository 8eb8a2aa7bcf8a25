"""Which Fluid this is, for scripts that ask."""

import re

from headrace.errors import user_line

FLUID_VERSION = "1.8.5"


def _numbers(version: str) -> list[int]:
    if not isinstance(version, str):
        raise TypeError(f"a version is a string such as '1.8.0', got {version!r}")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise user_line().error(f"{version!r} is not a version such as '1.8.0'")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the version of Fluid that headrace provides lies in that range, ends included."""
    newest = FLUID_VERSION if max_version is None else max_version
    if not _numbers(min_version) <= _numbers(FLUID_VERSION) <= _numbers(newest):
        wanted = f"{min_version} or later" if max_version is None else f"{min_version} to {max_version}"
        raise user_line().error(f"this script needs Fluid {wanted}, and headrace provides {FLUID_VERSION}")


def in_dygraph_mode() -> bool:
    """Always False: programs are built first and run afterwards."""
    return False
