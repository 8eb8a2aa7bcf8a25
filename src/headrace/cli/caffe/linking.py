"""`headrace caffe link`: stand-ins for the programs of a Caffe build, which scripts call by path."""

import argparse
import os
import re
from pathlib import Path

from headrace.cli.caffe.flags import AddParser, add_switch
from headrace.files import atomic_write
from headrace.legacy.launchers import CAFFE_PROGRAMS, HEADER, caffe_launchers

_DESCRIPTION = """\
Write stand-ins for Caffe's programs, such as build/tools/caffe. No other file is replaced.

DIR is                          they go to
  Caffe's root, or any other      DIR/build/tools and DIR/build/examples
  named build or .build_release   DIR/tools and DIR/examples
  named tools or bin              DIR"""


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser(
        "link",
        help="write stand-ins for the programs of build/tools",
        description=_DESCRIPTION,
        epilog="example:\n  headrace caffe link ~/caffe",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", metavar="DIR", help="which need not exist")
    add_switch(parser, "flat", "write them all in DIR itself, whatever its name")
    parser.set_defaults(tool=link)


def link(options: argparse.Namespace) -> None:
    if not options.folder:  # an unset "$CAFFE_ROOT" does not mean the working folder
        raise SystemExit("headrace: DIR is empty: write . for the working folder")
    given, kept = Path(options.folder), list[Path]()
    for folder, places in _layout(given, options.flat).items():
        launchers = caffe_launchers(*places)
        try:
            _make_folder(folder)
            names = [name for name in launchers if _may_write(folder / name)]
            for name in names:
                with atomic_write(folder / name, 0o777) as file:
                    file.write(launchers[name])
            # Caffe's own link from `caffe` to `caffe.bin` now leads to a stand-in.
            kept += [folder / name for name in launchers if not _is_stand_in(folder / name)]
        except OSError as error:
            raise SystemExit(f"headrace: cannot write to {folder}: {error.strerror or error}") from None
        if names:
            print(f"Wrote in {folder}: {_listed(names)}")
    if kept:
        hint = "hint: move them away and run this again, or scripts will still call them"
        lines = ["headrace: these are not stand-ins, and were left alone:", *(f"    {path}" for path in kept), hint]
        raise SystemExit("\n".join(lines))


def _layout(given: Path, is_flat: bool) -> dict[Path, list[str]]:
    """Each folder to write to, with the folders of a build that it stands for."""
    name = os.path.basename(os.path.abspath(given))
    if is_flat or name in ("tools", "bin"):
        return {given: list(CAFFE_PROGRAMS)}
    build = given if re.fullmatch(r"\.?build(_release|_debug)?", name, re.IGNORECASE) else given / "build"
    return {build / place: [place] for place in CAFFE_PROGRAMS}


def _make_folder(folder: Path) -> None:
    """Many repositories hold the link from `build` to `.build_release`, without that folder."""
    for each in (*reversed(folder.parents), folder):
        if each.is_symlink() and not each.exists():
            target = Path(os.path.realpath(each))
            if target.parent != Path(os.path.realpath(each.parent)):
                raise OSError(f"{each} is a link to {os.readlink(each)}, which does not exist")
            target.mkdir(exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)


def _may_write(path: Path) -> bool:
    return not path.is_symlink() and (not path.exists() or _is_stand_in(path))


def _is_stand_in(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def _listed(names: list[str]) -> str:
    """With `caffe[.bin]` for both spellings."""
    pairs = {name for name in names if f"{name}.bin" in names}
    shown = (name for name in names if name in pairs or name.removesuffix(".bin") not in pairs)
    return ", ".join(f"{name}[.bin]" if name in pairs else name for name in shown)
