"""A folder as a dict from the names of its files to their bytes."""

import json
import zlib
from contextlib import suppress


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def resealed(files):
    """With the checksums that a writer would have given them, so that what lies behind those is reached."""

    def seal(data):
        return {"bytes": len(data), "crc32": zlib.crc32(data)}

    sealed = dict(files)
    for name, data in files.items():
        with suppress(ValueError, TypeError, LookupError, AttributeError):  # it is no manifest, or is one no longer
            fields, folder = json.loads(data), name[: name.rfind("/") + 1]
            del fields["crc32"]
            with suppress(TypeError, LookupError, AttributeError):
                fields["files"] = {each: seal(files[folder + each]) for each in fields["files"]}
            checksum = zlib.crc32(json.dumps(fields, sort_keys=True).encode())
            sealed[name] = json.dumps(fields | {"crc32": checksum}).encode()
    return sealed
