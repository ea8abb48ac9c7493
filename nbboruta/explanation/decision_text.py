"""Write the sentence that explains a feature's decision."""

from collections import Counter
from collections.abc import Hashable, Iterable

from nbboruta.data.dataset import Dataset
from nbboruta.errors import format_count, format_value
from nbboruta.explanation.effect_sizes import NOMINAL_LEVEL
from nbboruta.explanation.value_formatting import format_label
from nbboruta.methods.snapshot import CONFIRMED, GIVEN, TENTATIVE, RunStatus, Snapshot
from nbboruta.options.methods import MethodSpec

_MAX_NAMED_COVARIATES = 2  # more would dominate every sentence
_MAX_SYMBOL_LENGTH = 2  # a label this short, such as y, is a symbol and keeps its case


class DecisionDescriber:
    """Combines a feature's effect with the criterion that decided it."""

    def __init__(
        self, dataset: Dataset, snapshot: Snapshot, method: MethodSpec, given: Iterable[Hashable]
    ) -> None:
        self._snapshot, self._method = snapshot, method
        self._labels = dataset.schema.get_feature_labels()
        self._family_names = _get_family_names(dataset)
        covariates = [format_label(label) for label in dict.fromkeys(given)]
        self._covariates = " and ".join(covariates)
        if len(covariates) > _MAX_NAMED_COVARIATES:
            self._covariates = "the given columns"
        self.candidate_count = len(self._labels) - len(covariates)

    def describe_decision(self, feature: int, effect_clause: str) -> str:
        """`effect_clause` is empty if the feature has no significant effect to describe."""
        if not effect_clause:
            return self._describe_without_effect(feature)
        if self._covariates:
            effect_clause = f"controlling for {self._covariates}, {effect_clause}"
        effect_clause = _capitalize_clause(effect_clause)
        if self._snapshot.decisions[feature] == CONFIRMED:
            return f"{effect_clause}."
        return f"{effect_clause}; yet {self._describe_unmet_criterion(feature)}."

    def describe_unsupervised_decision(self, feature: int) -> str:
        if self._snapshot.decisions[feature] != CONFIRMED:
            criterion = self._describe_unmet_criterion(feature)
            return f"{criterion[0].upper()}{criterion[1:]}."
        if self._method.is_variance_filter:
            return f"Its {self._snapshot.score_name} meets the threshold."
        return "It is not redundant with another selected column."

    def _describe_without_effect(self, feature: int) -> str:
        decision = self._snapshot.decisions[feature]
        if decision == GIVEN:
            return "Given: the other columns are tested conditionally on it."
        if decision == CONFIRMED:
            family_name = self._family_names.get(feature)
            family = f" with its family {family_name}" if family_name else ""
            return f"Selected{family}, though it has no significant marginal association."
        if decision == TENTATIVE or "evidence" not in self._snapshot.statistics:
            criterion = self._describe_unmet_criterion(feature)
            return f"It has no significant marginal association, and {criterion}."
        return self._describe_permutation_rejection(feature)

    def _describe_permutation_rejection(self, feature: int) -> str:
        family_name = self._family_names.get(feature)
        scope = f" in its family {family_name}" if family_name else ""
        if self._covariates:
            scope += f" given {self._covariates}"
        p_value = float(self._snapshot.statistics["p_value"][feature])
        if p_value >= NOMINAL_LEVEL:
            return f"No significant association{scope}: the permutation p-value is {p_value:.2f}."
        candidates = format_count(self.candidate_count, "column")
        return (
            f"The association{scope} is not significant after correction for testing {candidates}."
        )

    def _describe_unmet_criterion(self, feature: int) -> str:
        """Return a clause that says why the feature was not confirmed."""
        snapshot, method = self._snapshot, self._method
        if snapshot.passes_only_row_level is not None and snapshot.passes_only_row_level[feature]:
            return "dependence between the rows could explain the association"
        if snapshot.decisions[feature] == TENTATIVE:
            if snapshot.status is RunStatus.FINISHED and method.null_feature_kind:
                is_permutation_test = "evidence" in snapshot.statistics
                return (
                    "the test is inconclusive"
                    if is_permutation_test
                    else "the model did not clearly use it"
                )
            return "the run ended before it was decided"
        if (representative := snapshot.representative_indices.get(feature)) is not None:
            return f"it is redundant with {format_label(self._labels[representative])}"
        if method.null_feature_kind == "shadow":
            return "its importance does not exceed that of the shadow features"
        if method.null_feature_kind:
            return "its importance does not exceed that of a random feature"
        if method.progress_unit == "step" or method.has_option("penalty"):
            return "the model does not need it"
        return f"its {snapshot.score_name} does not meet the threshold"


def _get_family_names(dataset: Dataset) -> dict[int, str]:
    """Return the formatted family name of each feature whose family has several members."""
    if dataset.problem.family_ids is None:
        return {}
    family_ids = dataset.problem.family_ids.tolist()
    sizes = Counter(family_ids)
    return {
        candidate.feature_index: format_value(candidate.family)
        for candidate in dataset.schema.candidates
        if candidate.feature_index is not None and sizes[family_ids[candidate.feature_index]] > 1
    }


def _capitalize_clause(clause: str) -> str:
    """Capitalize the first word, unless it is a label whose case may be significant."""
    word = clause.split(" ", 1)[0]
    is_symbol = len(word) <= _MAX_SYMBOL_LENGTH and word != "as"
    if word.isalpha() and word.islower() and not is_symbol:
        return clause[0].upper() + clause[1:]
    return clause
