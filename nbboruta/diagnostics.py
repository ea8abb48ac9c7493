"""Structured findings about the user's table and about a run."""

import os
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

type Severity = Literal["info", "warning"]

_PACKAGE_PREFIX = os.path.dirname(__file__) + os.sep


class DataWarning(UserWarning):
    """The selection may be wrong for a reason that only the user can resolve."""


@dataclass(frozen=True)
class Diagnostic:
    """One finding about the table or the run.

    Attributes
    ----------
    code : str
        The kind of finding, such as "leak". Programs read this, never `message`.
    severity : {"info", "warning"}
        "warning" if the selection may be wrong for a reason that only the user can resolve.
    columns : tuple
        The labels of the columns concerned.
    message : str
        A description of the finding and its remedy.
    """

    code: str
    severity: Severity
    columns: tuple[Hashable, ...]
    message: str

    @property
    def is_warning(self) -> bool:
        return self.severity == "warning"


def remove_shown_warnings(
    diagnostics: Iterable[Diagnostic], shown: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """Omit each warning for which `shown` has one with the same code and all of its columns."""

    def is_shown(warning: Diagnostic) -> bool:
        return any(
            other.is_warning
            and other.code == warning.code
            and {*other.columns} >= {*warning.columns}
            for other in shown
        )

    return [item for item in diagnostics if not (item.is_warning and is_shown(item))]


def emit_warnings(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue one `DataWarning` for all of severity "warning", attributed to the user's call."""
    if messages := [diagnostic.message for diagnostic in diagnostics if diagnostic.is_warning]:
        warnings.warn("\n".join(messages), DataWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))
