"""`headrace devices`, and the options that choose one."""

import argparse
import os
from collections.abc import Callable

from headrace.backends import DEVICE_NAMES
from headrace.cli.commands import new_command, print_json, print_table
from headrace.errors import ProgramError
from headrace.notices import announce


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    new_command(add_parser, "devices", _list, "list the devices that can run a model", "devices", "devices --json")


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help=f"{DEVICE_NAMES}, or auto to time each step on all")
    parser.add_argument("--half", action="store_true", help="mixed precision: bfloat16 on CUDA, float16 on OpenCL")
    parser.add_argument("--tf32", action="store_true", help="on CUDA, let large products round their factors to TF32")


def choose_device(options: argparse.Namespace) -> None:
    """For this process and those that it starts. A device that is not here ends the command."""
    flags = {"DEVICE": options.device, "HALF": "1" * options.half or None, "TF32": "1" * options.tf32 or None}
    if not (given := {f"HEADRACE_{name}": value for name, value in flags.items() if value is not None}):
        return
    from headrace.execution.devices import usual_device  # which imports NumPy

    os.environ.update(given)
    try:
        usual_device()
    except ProgramError as error:
        raise SystemExit(str(error)) from None


def _list(options: argparse.Namespace) -> None:
    from headrace.execution.devices import describe_devices  # which imports NumPy

    devices, notes = describe_devices()
    if options.json:
        print_json(devices)
    else:
        print_table([["Device", "Kind", "Name", "Units", "Memory MB", "Float64"], *([*x.values()] for x in devices)])
    for note in notes:
        announce(note)
