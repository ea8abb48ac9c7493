"""The definition of every option, shared by keywords, flags, `%config`, the panel and the docs."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from nbboruta.options.kinds import (
    BooleanKind,
    ChoiceKind,
    ColumnListKind,
    ColumnOrArrayKind,
    CustomValue,
    FamiliesKind,
    NumberKind,
    OptionKind,
    StringKind,
)
from nbboruta.options.methods import METHODS, MethodSpec
from nbboruta.protocols import CrossValidation, Estimator, Families, ImportanceFunction, Scorer

type OptionGroup = Literal["target", "rows", "columns", "test", "size", "run"]

OPTION_GROUPS: tuple[OptionGroup, ...] = get_args(OptionGroup.__value__)
BUILT_IN_MODELS = ("lightgbm", "random-forest", "extra-trees")
DEFAULT_ERROR_RATE = 0.05


def _is_estimator(model: object) -> bool:
    """Looking at the type rejects an estimator class passed in place of an instance."""
    return hasattr(type(model), "fit") and hasattr(type(model), "get_params")


def _is_custom_cv(cv: object) -> bool:
    if hasattr(type(cv), "get_n_splits"):
        return True
    if not isinstance(cv, list | tuple) or not cv:
        return False
    return all(isinstance(split, list | tuple) and len(split) == 2 for split in cv)


_OPEN_UNIT_INTERVAL = NumberKind(0, 1, inclusive=(False, False))
_POSITIVE_NUMBER = NumberKind(0, inclusive=(False, True))
_POSITIVE_INTEGER = NumberKind(1, is_integer=True)
_NON_NEGATIVE_INTEGER = NumberKind(0, is_integer=True)
_ESTIMATOR = CustomValue("a scikit-learn-compatible estimator", _is_estimator)
_CUSTOM_CV = CustomValue(
    "a scikit-learn splitter, or a list of (train, test) row indices", _is_custom_cv
)


@dataclass(frozen=True)
class OptionSpec:
    kind: OptionKind
    help: str
    default: Any = None
    is_common: bool = False  # the panel collapses the other options into their groups
    alias: str | None = None  # a second name for its flag
    group: OptionGroup = "test"
    label: str | None = None  # in the panel; by default, the name as words

    def describe_values(self) -> str:
        description = self.kind.describe_values()
        if self.kind.custom:
            description += f", or {self.kind.custom.description}"
        return description


def _define_option(
    kind: OptionKind,
    help: str,
    *,
    default: object = None,
    is_common: bool = False,
    alias: str | None = None,
    group: OptionGroup = "test",
    label: str | None = None,
) -> Any:
    """Return a dataclass field that carries the option's `OptionSpec`."""
    spec = OptionSpec(kind, help, default, is_common, alias, group, label)
    return field(default=default, metadata={"option": spec})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The validated option values of one run, as returned by `resolve_options`."""

    method: str = _define_option(
        ChoiceKind(tuple(METHODS)), "The selection method.", default="boruta", is_common=True
    )
    rule: str = _define_option(
        ChoiceKind(("fast", "classic", "two-step")),
        "Boruta's decision rule. Fast is a permutation test, classic follows the R package, and "
        "two-step follows BorutaPy.",
        default="fast",
        label="Decision rule",
    )
    model: str | Estimator = _define_option(
        ChoiceKind(("auto", *BUILT_IN_MODELS), custom=_ESTIMATOR),
        "The model that scores the columns. The default rule needs none. Elsewhere auto is a "
        "random forest under the classic and two-step rules, extra trees for tree-importance, "
        "and otherwise LightGBM.",
        default="auto",
        is_common=True,
    )
    importance: str | ImportanceFunction = _define_option(
        ChoiceKind(
            ("auto", "native", "shap", "permutation", "oob"),
            custom=CustomValue("a function of (fitted_model, X, y)", callable),
        ),
        "The feature importance measure. Auto uses the model's native importances if it has "
        "them, and otherwise permutation importance.",
        default="auto",
    )
    task: str = _define_option(
        ChoiceKind(("auto", "classification", "regression", "survival")),
        "The type of prediction task. Auto infers it from the target's values.",
        default="auto",
        group="target",
    )
    alpha: float = _define_option(
        _OPEN_UNIT_INTERVAL,
        "The significance level of the test over rounds: by default 0.01 under the classic rule "
        "and PowerShap, otherwise 0.05. The default rule's threshold is set by error_rate or fdr.",
        label="Significance level",
    )
    error_rate: float = _define_option(
        NumberKind(0.001, 0.5),
        "The default rule's family-wise error rate: the probability of confirming any column "
        "when the target is independent of all of them. Halving it doubles the permutations.",
        default=DEFAULT_ERROR_RATE,
        label="Family-wise error rate",
    )
    fdr: float | None = _define_option(
        _OPEN_UNIT_INTERVAL,
        "The false discovery rate: the expected fraction of false positives among the confirmed "
        "columns. It replaces error_rate.",
        label="False discovery rate",
    )
    percentile: float = _define_option(
        NumberKind(0, 100, inclusive=(False, True)),
        "The percentile of the shadow importances that a column must exceed for a hit. A lower "
        "value confirms more columns, and voids the default rule's error rate.",
        default=100,
        label="Shadow percentile",
    )
    max_rounds: int = _define_option(
        _POSITIVE_INTEGER,
        "The maximum number of rounds.",
        default=100,
        group="run",
        label="Maximum rounds",
    )
    min_rounds: int = _define_option(
        _NON_NEGATIVE_INTEGER,
        "The minimum number of rounds before early stopping, while any column is undecided.",
        default=0,
        group="run",
        label="Minimum rounds",
    )
    max_seconds: float | None = _define_option(
        _POSITIVE_NUMBER,
        "The approximate time limit, in seconds.",
        group="run",
        label="Time limit (seconds)",
    )
    power: float = _define_option(
        _OPEN_UNIT_INTERVAL,
        "The statistical power that PowerShap adds rounds to reach.",
        default=0.99,
        label="Statistical power",
    )
    convergence: bool = _define_option(
        BooleanKind(),
        "Remove the selected columns and rerun on the rest, until no further column is selected.",
        default=False,
        label="Repeat until convergence",
    )
    limit_automatic: int = _define_option(
        _NON_NEGATIVE_INTEGER,
        "The maximum number of rounds to add at a time to reach the power. 0 adds none.",
        default=10,
        group="run",
        label="Rounds added at a time",
    )
    scoring: str | Scorer | None = _define_option(
        StringKind("a scikit-learn scorer's name", custom=CustomValue("a scorer", callable)),
        "The metric of evaluate, the wrappers and the subset search. By default ROC AUC or R2.",
        group="size",
        label="Metric",
    )
    cv: CrossValidation | None = _define_option(
        NumberKind(2, is_integer=True, custom=_CUSTOM_CV),
        "The cross-validation folds. By default 5, and 3 in evaluate on a "
        "large table and in the subset search for compact or Boruta's k, where a small table "
        "repeats them.",
        group="size",
        label="Folds",
    )
    penalty: float | None = _define_option(
        _POSITIVE_NUMBER,
        "The L1 penalty on the mean loss. By default it is chosen by cross-validation.",
        is_common=True,
        group="size",
        label="L1 penalty",
    )
    prune: float | None = _define_option(
        NumberKind(0, 1, inclusive=(False, True)),
        "Among selected columns whose correlation is at least this value, keep only the "
        "highest-ranked.",
        group="size",
        label="Prune at correlation",
    )
    tentative: str = _define_option(
        ChoiceKind(("drop", "keep", "resolve")),
        "How to treat undecided columns. Resolve keeps those whose median importance is above "
        "the best shadow's.",
        default="drop",
        label="Tentative columns",
    )
    min_frequency: float | None = _define_option(
        NumberKind(0, 1, inclusive=(False, True)),
        "Stability selection: keep only the columns that the method also selects in at least "
        "this fraction of 20 half-samples. Boruta's k and compact then choose among them.",
        group="size",
        label="Minimum selection frequency",
    )
    k: int | None = _define_option(
        _POSITIVE_INTEGER,
        "The number of columns to select. Boruta selects those that predict best together. By "
        "default chi2, f-test and mutual-info select 10, and a wrapper stops at its best score.",
        is_common=True,
        group="size",
        label="Number to select (k)",
    )
    compact: bool = _define_option(
        BooleanKind(),
        "Select the smallest subset of the relevant columns that preserves the score.",
        default=False,
        is_common=True,
        group="size",
    )
    tolerance: float = _define_option(
        NumberKind(0, 1, inclusive=(True, False)),
        "The fraction of the score's improvement over the null model that compact may lose.",
        default=0.01,
        group="size",
    )
    threshold: float | None = _define_option(
        NumberKind(0),
        "The cut-off of a filter or of tree-importance. By default 0 for variance, 0.9 for "
        "correlation, and the mean importance for tree-importance.",
        is_common=True,
        group="size",
    )
    keep: tuple[Hashable, ...] = _define_option(
        ColumnListKind(),
        "Columns that are always selected. They count towards k.",
        default=(),
        group="columns",
    )
    exclude: tuple[Hashable, ...] = _define_option(
        ColumnListKind(),
        "Columns that are neither tested nor selected.",
        default=(),
        group="columns",
    )
    drop: tuple[Hashable, ...] = _define_option(
        ColumnListKind(),
        "Columns to remove before prune and any subset search. Boruta and PowerShap still test "
        "them.",
        default=(),
        group="columns",
    )
    leaks: str = _define_option(
        ChoiceKind(("warn", "drop")),
        "How to treat suspected target leakage. Drop excludes the suspects before the selection, "
        "except those in keep or given.",
        default="warn",
        group="columns",
        label="Suspected leaks",
    )
    categorical: tuple[Hashable, ...] = _define_option(
        ColumnListKind(),
        "Columns to treat as categorical even if they are numeric.",
        default=(),
        group="columns",
    )
    derived_features: bool = _define_option(
        BooleanKind(),
        "Test a timestamp through its calendar parts, free text through its words, and vectors "
        "through their dimensions. False uses only a timestamp's order, and skips the others.",
        default=True,
        group="columns",
    )
    given: tuple[Hashable, ...] = _define_option(
        ColumnListKind(),
        "Covariates to adjust for. They are selected, and the other columns are tested "
        "conditionally on them.",
        default=(),
        group="columns",
    )
    families: Families | None = _define_option(
        FamiliesKind(custom=CustomValue("a function from label to name", callable)),
        "Sets of columns that get one decision, and count as one for k and compact.",
        group="columns",
    )
    event: object = _define_option(
        ColumnOrArrayKind(),
        "The event indicator of a survival target: whether each duration ended in the event or "
        "was censored.",
        group="target",
        label="Event indicator",
    )
    groups: object = _define_option(
        ColumnOrArrayKind(),
        "The group of each row, such as the subject of a repeated measurement.",
        group="rows",
    )
    time: object = _define_option(
        ColumnOrArrayKind(),
        "The time of each row, which orders splits and permutations.",
        group="rows",
    )
    rows: str = _define_option(
        ChoiceKind(("auto", "independent")),
        "Auto detects undeclared groups, time order, duplicate rows and oversampling. "
        "Independent treats each row as one observation, and detects nothing.",
        default="auto",
        group="rows",
        label="Row structure",
    )
    weights: object = _define_option(
        ColumnOrArrayKind(),
        "The sample weight of each row. Weights do not add to the sample size.",
        group="rows",
        label="Sample weights",
    )
    counts: object = _define_option(
        ColumnOrArrayKind(),
        "The frequency weight of each row: the number of identical observations it represents.",
        group="rows",
        label="Frequency weights",
    )
    random_state: int = _define_option(
        NumberKind(0, 2**32 - 1, is_integer=True),
        "The random seed. The same seed gives the same result.",
        default=0,
        alias="seed",
        group="run",
        label="Random seed",
    )
    n_jobs: int = _define_option(
        NumberKind(-math.inf, is_integer=True),
        "The number of cores to use. As in joblib, -1 is all of them and -2 all but one.",
        default=-1,
        group="run",
        label="CPU cores",
    )
    progress: str = _define_option(
        ChoiceKind(("auto", "off")),
        "Auto shows a live view in a notebook and a progress bar in a terminal.",
        default="auto",
        group="run",
    )

    @property
    def is_fast_rule(self) -> bool:
        """Whether the method is Boruta under the fast rule, with any model and importance."""
        return self.method == "boruta" and self.rule == "fast"

    @property
    def is_default_rule(self) -> bool:
        """Whether this is Boruta's permutation test, which uses no model importances."""
        settings = (self.method, self.rule, self.model, self.importance)
        return settings == ("boruta", "fast", "auto", "auto")

    @property
    def method_spec(self) -> MethodSpec:
        return METHODS[self.method]


OPTIONS: Mapping[str, OptionSpec] = {
    option_field.name: option_field.metadata["option"] for option_field in fields(Options)
}


def get_option_label(name: str) -> str:
    return OPTIONS[name].label or name.replace("_", " ").capitalize()


def get_methods_for_option(name: str) -> list[str]:
    """Return the methods that accept an option. One that no method lists is accepted by all."""
    return [method for method, spec in METHODS.items() if spec.has_option(name)] or list(METHODS)


def get_options_for_method(method: str) -> list[str]:
    return [name for name in OPTIONS if method in get_methods_for_option(name)]
