"""Gives damaged files and requests to their readers, and lists whatever is neither a result nor a clear error.

    cd tests && python -m fuzz [TARGET...] [--count 1000] [--first 0] [--keep FOLDER]

An input follows from its target and its number, so `--first 123 --count 1` repeats one, and shows its traceback.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout, suppress
from fnmatch import fnmatch
from pathlib import Path
from random import Random

from fuzz.folders import write_files
from fuzz.limits import limited
from fuzz.readers import Declined
from fuzz.targets import TARGETS

from headrace.errors import ProgramError

ACCEPTED, REFUSED = "accepted", "refused"
_FORKING = multiprocessing.get_context("fork")


def _finding(error, problem=""):
    """Its kind, which is the same for all that come from one line, and its details."""
    ours = [each for each in traceback.extract_tb(error.__traceback__) if f"{os.sep}headrace{os.sep}" in each.filename]
    place = f"{ours[-1].filename.rpartition(f'headrace{os.sep}')[2]}:{ours[-1].lineno}" if ours else "the reader"
    return f"{type(error).__name__} in {place}{problem}", str(error), "".join(traceback.format_exception(error))


def _outcome(target, folder):
    try:
        with limited():
            target.read(folder)
    except (ProgramError, Declined) as error:
        if isinstance(error, ProgramError) and str(folder) not in str(error):
            return _finding(error, ", which names no file")
        return REFUSED, "", ""
    except BaseException as error:
        return _finding(error)
    return ACCEPTED, "", ""


def _work(name, numbers, root, pipe):
    """In a child. A sound sample comes first, so that imports and servers' starts count against no input."""
    target, tempfile.tempdir = TARGETS[name], root
    warnings.simplefilter("ignore")
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        write_files(folder := Path(tempfile.mkdtemp()), target.sample(Random(0)))
        with suppress(ProgramError):
            target.read(folder)
        pipe.send("ready")
        for number in numbers:
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder), target.damaged(Random(f"{name} {number}")))
                pipe.send(_outcome(target, Path(folder)))


def outcomes(name, numbers):
    """For each number. After a child has died, another goes on."""
    while numbers:
        receiving, sending = _FORKING.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as root:
            child = _FORKING.Process(target=_work, args=(name, numbers, root, sending))
            child.start()
            sending.close()
            try:
                receiving.recv()
                while numbers:
                    number, numbers = numbers[0], numbers[1:]
                    try:
                        yield number, receiving.recv()
                    except EOFError:
                        child.join()
                        if child.exitcode >= 0:  # the fuzzer's own fault, whose traceback has been printed
                            sys.exit(f"{name} stopped at input {number}")
                        yield number, (f"the process ended: {signal.strsignal(-child.exitcode)}", "", "")
                        break
            finally:
                child.kill()
                child.join()


def fuzz(name, numbers):
    """Prints each kind of finding once, and returns how many there are."""
    found = defaultdict(list)
    for number, (kind, message, details) in outcomes(name, numbers):
        found[kind].append((number, message))
        print(details if len(numbers) == 1 else "", end="")
    accepted, refused = (len(found.pop(kind, ())) for kind in (ACCEPTED, REFUSED))
    print(f"{name}: {accepted} accepted, {refused} refused, {len(numbers) - accepted - refused} findings")
    for kind, [(number, message), *others] in found.items():
        print(f"    {kind} (input {number}, and {len(others)} more): {message.partition(chr(10))[0][-160:]!a}")
    sys.stdout.flush()
    return len(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="TARGET", help=f"such as onnx*, of {[*TARGETS]}")
    parser.add_argument("--count", type=int, default=1000, help="inputs for each target")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--keep", type=Path, help="write the first input's files in this folder")
    options = parser.parse_args()
    if not (names := [name for name in TARGETS if any(fnmatch(name, each) for each in options.patterns)]):
        parser.error(f"the targets are {', '.join(TARGETS)}")
    if options.keep:
        write_files(options.keep, TARGETS[names[0]].damaged(Random(f"{names[0]} {options.first}")))
        return
    sys.exit(sum(fuzz(name, range(options.first, options.first + options.count)) for name in names) > 0)


if __name__ == "__main__":
    main()
