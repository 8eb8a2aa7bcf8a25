"""What a script has loaded for itself. Pretrained weights are the same at each start; its own latest save is not."""

import zlib
from collections.abc import Mapping
from weakref import WeakKeyDictionary

from headrace.checkpoints import settings
from headrace.checkpoints.parts import bytes_of
from headrace.runtime.scope import Array

_checksums: WeakKeyDictionary[object, dict[str, int]] = WeakKeyDictionary()


def note_load(holder: object, arrays: Mapping[str, Array]) -> None:
    """`holder` is the scope or the net that takes them."""
    if settings.folder():
        _checksums.setdefault(holder, {}).update({name: zlib.crc32(bytes_of(each)) for name, each in arrays.items()})


def loaded_into(holder: object) -> dict[str, int]:
    """A checksum for each variable, so far."""
    return dict(_checksums.get(holder, {}))
