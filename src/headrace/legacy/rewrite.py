"""Giving a user's module calls to `helpers` wherever it may rely on what a library no longer does.

A rule changes one node in place and says whether it did. New nodes take the position of those they wrap, so
tracebacks and debuggers point where they did. Only names and constants are ever evaluated twice.
"""

import ast
from collections.abc import Iterator

from headrace.legacy import helpers, scalars
from headrace.legacy.old_calls import may_be_old

# A global, because Python resets the builtins before the last `__del__` runs. Dunder names are not mangled.
_HELPERS = "__headrace__"
_NUMBER_FUNCTION_NAMES = frozenset({*scalars.NUMBER_FUNCTIONS, "long"})
_COMPILING_DECORATORS = ("jit", "vectorize", "cfunc", "stencil")


def add_aids(tree: ast.Module) -> None:
    nodes = list(_walk(tree))
    function_names = _NUMBER_FUNCTION_NAMES | {
        node.asname
        for node in nodes
        if isinstance(node, ast.alias) and node.asname and node.name in _NUMBER_FUNCTION_NAMES
    }
    changed = False
    for node in nodes:
        if isinstance(node, ast.Call):
            changed |= _convert_arguments(node, function_names) or _convert_mapped(node, function_names)
            changed |= _convert_old_call(node)
        elif isinstance(node, ast.BinOp):
            changed |= _convert_formatted(node)
        elif isinstance(node, ast.Assign | ast.AugAssign):
            changed |= _convert_formatted_in_place(node) or _convert_stored(node)
    if changed:
        _import_helpers(tree)


def _walk(tree: ast.AST) -> Iterator[ast.AST]:
    """Every node outside the functions that Numba compiles, which could not call ours."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if not (isinstance(node, ast.FunctionDef) and any(map(_is_compiling_decorator, node.decorator_list))):
            yield node
            pending.extend(ast.iter_child_nodes(node))


def _is_compiling_decorator(decorator: ast.expr) -> bool:
    return _last_name(decorator.func if isinstance(decorator, ast.Call) else decorator).endswith(_COMPILING_DECORATORS)


def _convert_arguments(call: ast.Call, function_names: frozenset[str]) -> bool:
    """`float(a)`, `np.float(a)`, `math.pow(a, b)`. What the name really means is decided at run time."""
    if _last_name(call.func) not in function_names or all(isinstance(value, ast.Constant) for value in call.args):
        return False
    if isinstance(call.func, ast.Name) and len(call.args) == 1 and not isinstance(call.args[0], ast.Starred):
        call.args = [_call("argument", call.func, call.args[0])]
    else:
        call.func = _call("lenient", call.func)
    return True


def _convert_mapped(call: ast.Call, function_names: frozenset[str]) -> bool:
    """`map(float, values)`."""
    match call:
        case ast.Call(ast.Name("map"), [function, values, *_]) if _last_name(function) in function_names:
            if _is_split_text(values):
                return False  # Data readers spend their time in `map(float, line.split())`.
            call.args[0] = _call("lenient", function)
            return True
    return False


def _convert_old_call(call: ast.Call) -> bool:
    """`np.fromstring(data)`, `image.tostring()`."""
    match call.func:
        case ast.Attribute(owner, name) if may_be_old(name, [keyword.arg for keyword in call.keywords]):
            call.func = _call("old_call", owner, ast.copy_location(ast.Constant(name), call.func))
            return True
        case ast.Name(name) if may_be_old(name, [keyword.arg for keyword in call.keywords]):
            call.func = _call("old_function", call.func, ast.copy_location(ast.Constant(name), call.func))
            return True
    return False


def _is_split_text(expression: ast.expr) -> bool:
    match expression:
        case ast.Call(ast.Attribute(_, "split"), [] | [ast.Constant(str()), *_]):
            return True
    return False


def _convert_formatted(operation: ast.BinOp) -> bool:
    """`text % a`."""
    if not isinstance(operation.op, ast.Mod) or not _may_format_an_array(operation.left, operation.right):
        return False
    if isinstance(operation.left, ast.Name | ast.Constant):
        operation.right = _call("operand", operation.left, operation.right)
    else:
        operation.left = _call("template", operation.left)
    return True


def _convert_formatted_in_place(statement: ast.stmt) -> bool:
    """`text %= a`."""
    match statement:
        case ast.AugAssign(target, ast.Mod(), value) if _may_format_an_array(target, value):
            if isinstance(target, ast.Name):
                statement.value = _call("operand", ast.copy_location(ast.Name(target.id, ast.Load()), target), value)
            else:
                target.value = _call("Templates", target.value)
            return True
    return False


def _may_format_an_array(left: ast.expr, right: ast.expr) -> bool:
    is_number = isinstance(left, ast.Constant) and not isinstance(left.value, str)
    return not is_number and not isinstance(right, ast.Constant)


def _convert_stored(statement: ast.Assign | ast.AugAssign) -> bool:
    """`losses[i] = a`, `totals[i] += a`."""
    match statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
        case [ast.Subscript(ast.Name() as container)] if not isinstance(statement.value, ast.Constant):
            statement.value = _call("stored", statement.value, container)
            return True
    return False


def _last_name(expression: ast.expr) -> str:
    match expression:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return ""


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    place = arguments[-1]
    module = ast.copy_location(ast.Name(_HELPERS, ast.Load()), place)
    callee = ast.copy_location(ast.Attribute(module, function, ast.Load()), place)
    return ast.copy_location(ast.Call(callee, list(arguments), []), place)


def _import_helpers(tree: ast.Module) -> None:
    """Add the import below the docstring and the `__future__` imports, which must come first."""
    index = 0 if ast.get_docstring(tree, clean=False) is None else 1
    while isinstance(first := tree.body[index], ast.ImportFrom) and first.module == "__future__":
        index += 1
    statement = ast.Import([ast.alias(helpers.__name__, _HELPERS)])
    tree.body.insert(index, ast.fix_missing_locations(ast.copy_location(statement, first)))
