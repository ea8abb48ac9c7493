"""The registry of selection methods: their entry points, options, defaults and plots."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

type PlotKind = Literal["importance", "hits", "history", "correlation"]
type ProgressUnit = Literal["round", "step"]
type NullFeatureKind = Literal["shadow", "probe"]

DEFAULT_FOLD_COUNT = 5  # as in scikit-learn
_DEFAULT_FILTER_K = 10  # as in scikit-learn's SelectKBest
# These options define the hypothesis under test, so a comparison must not ignore them.
HYPOTHESIS_OPTIONS = ("event", "given", "families")

_ROW_OPTIONS = frozenset({"groups", "time", "rows", "weights"})
CUTOFF_OPTIONS = frozenset({"k", "threshold"})
_MODEL_OPTIONS = _ROW_OPTIONS | {"model", "max_seconds", "scoring", "cv", "event"}
_HYPOTHESIS_TEST_OPTIONS = _MODEL_OPTIONS | {"alpha", "max_rounds", "compact", "tolerance"}
_WRAPPER_OPTIONS = _MODEL_OPTIONS | {"k"}
_WRAPPER_PLOTS: tuple[PlotKind, ...] = ("history", "importance", "correlation")
# If an elimination stops early, the features that it has not yet removed stay selected.
_ELIMINATION_DEFAULTS = {"cv": DEFAULT_FOLD_COUNT, "tentative": "keep"}


@dataclass(frozen=True)
class MethodSpec:
    title: str
    _: KW_ONLY
    # The generator is named and not imported, so that loading the extension imports no library.
    module: str  # relative to nbboruta.methods
    function_name: str
    option_names: frozenset[str]  # in addition to the options that every method accepts
    defaults: Mapping[str, object] = field(default_factory=dict)
    plot_kinds: tuple[PlotKind, ...] = ("importance", "correlation")  # the default first
    progress_unit: ProgressUnit | None = None
    null_feature_kind: NullFeatureKind | None = None  # what features are tested against
    is_supervised: bool = True
    is_variance_filter: bool = False  # all other methods skip constant columns
    supports_sparse: bool = False  # whether it scores sparse columns without making them dense

    def has_option(self, name: str) -> bool:
        return name in self.option_names

    @property
    def has_subset_search_for_k(self) -> bool:
        """Whether a subset search applies `k` after the method has run."""
        return self.has_option("compact") and self.has_option("k")

    @property
    def fits_all_cells(self) -> bool:
        """Whether it fits a model to the whole table. For Boruta, that depends on `rule`."""
        return self.module in ("embedded", "subset_search.wrappers")

    @property
    def is_constrained(self) -> bool:
        """Whether `keep` and `drop` change the method's own run.

        A test against null features decides every feature, and these options apply afterwards.
        """
        return self.null_feature_kind is None


METHODS: Mapping[str, MethodSpec] = {
    "boruta": MethodSpec(
        "Boruta",
        module="boruta.algorithm",
        function_name="run_boruta",
        option_names=_HYPOTHESIS_TEST_OPTIONS.union(
            {"rule", "importance", "percentile", "min_rounds", "tentative"},
            {"k", "error_rate", "fdr", "given", "families"},
        ),
        defaults={"alpha": 0.05},
        plot_kinds=("importance", "hits", "history", "correlation"),
        progress_unit="round",
        null_feature_kind="shadow",
    ),
    "powershap": MethodSpec(
        "PowerShap",
        module="powershap",
        function_name="run_powershap",
        option_names=_HYPOTHESIS_TEST_OPTIONS | {"power", "convergence", "limit_automatic"},
        defaults={"alpha": 0.01},
        plot_kinds=("importance", "history", "correlation"),
        progress_unit="round",
        null_feature_kind="probe",
    ),
    "variance": MethodSpec(
        "Variance",
        module="filters",
        function_name="run_variance_filter",
        supports_sparse=True,
        option_names=CUTOFF_OPTIONS,
        defaults={"threshold": 0.0},
        is_supervised=False,
        is_variance_filter=True,
    ),
    "chi2": MethodSpec(
        "Chi-square",
        module="filters",
        function_name="run_chi2_filter",
        supports_sparse=True,
        option_names=CUTOFF_OPTIONS,
        defaults={"k": _DEFAULT_FILTER_K},
    ),
    "f-test": MethodSpec(
        "F-test",
        module="filters",
        function_name="run_f_test_filter",
        supports_sparse=True,
        option_names=CUTOFF_OPTIONS,
        defaults={"k": _DEFAULT_FILTER_K},
    ),
    "mutual-info": MethodSpec(
        "Mutual information",
        module="filters",
        function_name="run_mutual_info_filter",
        option_names=CUTOFF_OPTIONS,
        defaults={"k": _DEFAULT_FILTER_K},
    ),
    "correlation": MethodSpec(
        "Correlation",
        module="filters",
        function_name="run_correlation_filter",
        option_names=frozenset({"threshold"}),
        defaults={"threshold": 0.9},
        plot_kinds=("correlation", "importance"),
        is_supervised=False,
    ),
    "tree-importance": MethodSpec(
        "Tree importance",
        module="embedded",
        function_name="run_tree_importance",
        option_names=CUTOFF_OPTIONS | {"model", "importance", "event", "weights"},
        defaults={"model": "extra-trees"},
    ),
    "forward": MethodSpec(
        "Forward search",
        module="subset_search.wrappers",
        function_name="run_forward_selection",
        option_names=_WRAPPER_OPTIONS,
        defaults={"cv": DEFAULT_FOLD_COUNT},
        plot_kinds=_WRAPPER_PLOTS,
        progress_unit="step",
    ),
    "backward": MethodSpec(
        "Backward search",
        module="subset_search.wrappers",
        function_name="run_backward_elimination",
        option_names=_WRAPPER_OPTIONS,
        defaults=_ELIMINATION_DEFAULTS,
        plot_kinds=_WRAPPER_PLOTS,
        progress_unit="step",
    ),
    "rfe": MethodSpec(
        "Recursive elimination",
        module="subset_search.wrappers",
        function_name="run_recursive_elimination",
        option_names=_WRAPPER_OPTIONS | {"importance"},
        defaults=_ELIMINATION_DEFAULTS,
        plot_kinds=_WRAPPER_PLOTS,
        progress_unit="step",
    ),
    "lasso": MethodSpec(
        "Lasso",
        module="embedded",
        function_name="run_lasso",
        option_names=_ROW_OPTIONS | {"cv", "penalty"},
        defaults={"cv": DEFAULT_FOLD_COUNT},
    ),
}
