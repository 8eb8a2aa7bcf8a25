"""`headrace devices`."""

import argparse

from headrace.cli.commands import new_command
from headrace.cli.parsing import AddParser
from headrace.cli.printing import print_json, print_table
from headrace.notices import announce


def add_command(add_parser: AddParser) -> None:
    new_command(add_parser, "devices", _list, "list the devices that can run a model", "devices", "devices --json")


def _list(options: argparse.Namespace) -> None:
    from headrace.execution.devices import describe_devices  # which imports NumPy

    devices, notes = describe_devices()
    if options.json:
        print_json(devices)
    else:
        print_table([["Device", "Kind", "Name", "Units", "Memory MB", "Float64"], *([*x.values()] for x in devices)])
    for note in notes:
        announce(note)
