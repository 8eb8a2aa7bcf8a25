"""Writes docs/compatibility.md from the code: `make docs`."""

import importlib
import inspect
import pkgutil
import re
import textwrap
from collections import defaultdict
from pathlib import Path
from types import CodeType, ModuleType

from headrace import fluid
from headrace.fluid.missing import Refused, missing_names
from headrace.fluid.refusals import REFUSALS
from headrace.ops import OPERATORS
from headrace.ops.registry import Operator

PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"

TEMPLATE = """\
# Compatibility with Fluid 1.8.5

`make docs` generates this page from the code. To learn what of it concerns your project, run
[`headrace check`](old-scripts.md#checking-first).

## Supported

Each has the original's signature. Unless it is listed under [Differences](#differences), it is meant to behave as the
original does, [surprises](layers.md#surprises-kept-from-fluid) included.

{supported}

### Operators

A saved model or `append_op` may use these, and their gradients.

{operators}

### Host calls

These operators stop the compiled step to call Python. All others are compiled.

{host_calls}

## Refused

Using one of these names, or any under it, raises an error with this advice. The arguments that are refused are in
[layers.md](layers.md#what-is-refused) and [fluid.md](fluid.md#refused-by-name).

| What | Instead | Names |
|---|---|---|
{refused}

## Differences

What concerns a whole family is on its own page: [control flow](control-flow.md), [sequences](sequences.md),
[sparse gradients](sparse.md) and [structured prediction](structured.md).

{differences}
"""


def all_modules():
    found = pkgutil.walk_packages(fluid.__path__, "headrace.fluid.")
    return [fluid, *(importlib.import_module(each.name) for each in found)]


def public_modules():
    """By the names that scripts use. They are those that say so when they lack a name."""
    modules = all_modules()
    refusers = {module: vars(module).get("__getattr__") for module in modules}
    named = {each.module: module for module, each in refusers.items() if isinstance(each, missing_names)}
    return dict(sorted(named.items()))


def public_names(module):
    def is_its_own(each):
        if isinstance(each, ModuleType) or each is missing_names or not callable(each):
            return False
        home = getattr(each, "__module__", "")
        return home.startswith("headrace.fluid") if hasattr(module, "__path__") else home == module.__name__

    names = vars(module).get("__all__") or [name for name, each in vars(module).items() if is_its_own(each)]
    found = {name: getattr(module, name) for name in sorted(names, key=str.lower) if not name.startswith("_")}
    return {name: each for name, each in found.items() if not isinstance(each, Refused)}


def differences(modules):
    """The names that each paragraph belongs to. A thing with several names is listed under the first."""
    owners, seen = defaultdict(list), set()
    others = {re.sub(r"headrace.(fluid.(?=paddle))?", "", each.__name__): each for each in all_modules()}
    for prefix, module in [*modules.items(), *others.items()]:
        for name, each in {"": module, **public_names(module)}.items():
            members = {key: getattr(each, key) for key in vars(each) if key[0] != "_"} if inspect.isclass(each) else {}
            for member, documented in {"": each, **members}.items():
                identity = inspect.unwrap(getattr(documented, "__func__", documented)) if member else documented
                for paragraph in inspect.cleandoc(documented.__doc__ or "").split("\n\n"):
                    if paragraph.startswith("Unlike Fluid") and (id(identity), paragraph) not in seen:
                        seen.add((id(identity), paragraph))
                        owners[" ".join(paragraph.split())].append(
                            short(".".join(filter(None, [prefix, name, member])))
                        )
    return owners


def calls_host(function, seen):
    """Whether `host_call` is named in it, or in any function of the operators that it names."""
    function = function.function if isinstance(function, Operator) else getattr(function, "func", function)
    if not inspect.isfunction(function) or function in seen or not function.__module__.startswith("headrace.ops"):
        return False
    seen.add(function)
    names = set(names_in(function.__code__))
    named = [function.__globals__.get(name) for name in names]
    named += [vars(each).get(name) for each in named if isinstance(each, ModuleType) for name in names]
    named += [cell.cell_contents for cell in function.__closure__ or ()]
    return not names.isdisjoint(["host_call", "call_in_order"]) or any(calls_host(each, seen) for each in named)


def names_in(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def short(name):
    return re.sub(r"^paddle\.(?=fluid)", "", name)


def listed(names):
    return " ".join(f"`{name}`" for name in names)


def wrapped(text, indent=""):
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def page():
    modules = public_modules()
    forward = {name: OPERATORS[name] for name in sorted(OPERATORS) if not re.search(r"_grad\d?$|kvstore", name)}
    names = {short(name): public_names(module) for name, module in modules.items()}
    return TEMPLATE.format(
        supported="\n".join(wrapped(f"- **{module}**: {listed(own)}", "  ") for module, own in names.items() if own),
        operators=wrapped(listed(forward)),
        host_calls=wrapped(listed(name for name, operator in forward.items() if calls_host(operator, set()))),
        refused="\n".join(
            f"| {row.subject[0].upper()}{row.subject[1:]} | {row.advice} | {listed(map(short, row.names))} |"
            for row in REFUSALS
        ),
        differences="\n".join(
            wrapped(f"- {listed(owners)}: {paragraph}", "  ") for paragraph, owners in differences(modules).items()
        ),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
