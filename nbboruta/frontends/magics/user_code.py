"""Compile the user's expression or cell body that evaluates to the magic's table."""

import ast
import re
import textwrap
from collections.abc import Callable, Mapping

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbboruta.errors import InputError, format_value, suggest_close_match
from nbboruta.frontends.namespace import find_dataframes
from nbboruta.protocols import Table

_FLAG_LINE = re.compile(r"\s*--[A-Za-z]")


def compile_table_code(
    shell: InteractiveShell, expression: str, cell: str, scope: dict[str, object]
) -> Callable[[], Table]:
    """Validate the syntax of `expression` or `cell`, and return a function that evaluates it."""
    if cell.strip() and expression:
        raise InputError(
            "Flags start with --, and the cell body provides the DataFrame; "
            f"got {format_value(expression)} on the magic line."
        )
    if not cell.strip() and not expression:
        raise InputError("Name the DataFrame first, as in: %boruta df --target churn")
    _reject_flag_line(cell.lstrip().partition("\n")[0])  # "--panel" alone is valid Python
    source = expression or shell.transform_cell(textwrap.dedent(cell))
    filename = shell.compile.cache(source)  # lets tracebacks show the user's source lines
    try:
        module = ast.parse(source, filename)
    except (SyntaxError, ValueError) as error:
        if not expression:
            _reject_flag_line(getattr(error, "text", None) or "")
            raise
        raise InputError(
            f"Flags start with --, and {format_value(source)} is not a valid Python expression."
        ) from None
    last_statement = module.body.pop() if module.body else None
    if not isinstance(last_statement, ast.Expr):
        raise InputError(
            "The last line must be an expression that evaluates to the DataFrame, such as df."
        )
    table_node = last_statement.value

    def evaluate_table() -> Table:
        exec(compile(module, filename, "exec"), shell.user_ns, scope)
        if isinstance(table_node, ast.Name):
            _check_variable_exists(table_node.id, {**shell.user_ns, **scope})
        return eval(compile(ast.Expression(table_node), filename, "eval"), shell.user_ns, scope)

    return evaluate_table


def _reject_flag_line(line: str) -> None:
    if _FLAG_LINE.match(line):
        raise InputError(
            f"Put every flag on the %%boruta line; got {format_value(line.strip())} in the cell "
            "body, which is Python."
        )


def _check_variable_exists(name: str, variables: Mapping[str, object]) -> None:
    if name in variables:
        return
    dataframe_hint = suggest_close_match(name, find_dataframes(variables))
    hint = dataframe_hint or suggest_close_match(name, variables)
    raise UsageError(f"There is no variable {name!r}.{hint}")
