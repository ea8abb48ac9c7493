"""Generate the signatures, docstrings and `dir` listings of the public objects."""

import inspect
import re
from collections.abc import Callable, Collection

from nbboruta.options.definition import OPTIONS
from nbboruta.options.documentation import format_parameter_entry

_PLACEHOLDER_PATTERN = re.compile(r"^{(\w+)}$", re.MULTILINE)
_ATTRIBUTE_PATTERN = re.compile(r"^(\w+) : ", re.MULTILINE)
_SHARED_ENTRIES = {
    "table": """\
data : DataFrame, array, sparse matrix or path
    A pandas, polars or Dask DataFrame, a polars LazyFrame, an Arrow table, or the path of a Parquet
    file or directory. It may contain text, dates and missing values, and is not modified.
target : column, list of columns, array or DataFrame, optional
    A column label of `data`, or one value per row. For several targets, a list of labels, or a
    DataFrame or 2-D array with one target in each column.
    The variance and correlation methods require no target.""",
    "encoded": """\
encoded : bool, default=False
    Whether `transform` encodes the columns like `Result.X`.""",
}


def document_options[Public: Callable[..., object]](
    unrestricted: Collection[str] = (),
) -> Callable[[Public], Public]:
    """Expand `**options` in a signature, and placeholders such as `{options}` in its docstring.

    The callable is not wrapped, so it receives only the keywords that the caller passed. It can
    therefore distinguish explicit values from defaults, and suggest a match for an unknown name.
    `unrestricted` lists the options that this callable accepts with every method.
    """

    def decorate(public: Public) -> Public:
        signature = inspect.signature(public)
        parameters = list(signature.parameters.values())
        if parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
            parameters[-1:] = [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
                for name, option in OPTIONS.items()
            ]
            vars(public)["__signature__"] = signature.replace(parameters=parameters)
        option_entries = [
            format_parameter_entry(
                parameter.name, parameter.default, parameter.name in unrestricted
            )
            for parameter in parameters
            if parameter.name in OPTIONS
        ]
        replacements = _SHARED_ENTRIES | {"options": "\n".join(option_entries)}
        template = inspect.cleandoc(public.__doc__ or "")
        public.__doc__ = _PLACEHOLDER_PATTERN.sub(lambda match: replacements[match[1]], template)
        return public

    return decorate


class _DocumentedMembersMeta(type):
    def __dir__(cls) -> list[str]:
        attribute_names = _ATTRIBUTE_PATTERN.findall(inspect.getdoc(cls) or "")
        method_names = [
            name
            for name, member in vars(cls).items()
            if callable(member) and member.__doc__ and not name.startswith("_")
        ]
        return [*attribute_names, *method_names]


class DocumentedMembersMixin(metaclass=_DocumentedMembersMeta):
    """Restrict `dir` to the docstring's Attributes and the class's own documented methods.

    A metaclass is required because `help` calls `dir` on the class, not on the instance.
    """

    def __dir__(self) -> list[str]:
        return dir(type(self))
