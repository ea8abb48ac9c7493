"""Shadow importance for a model whose parameters refer to its columns.

No column can be added to such a model, so a shadow replaces its source column in a further fit.
"""

from collections.abc import Callable

import numpy as np

from nbboruta.importance.dispatch import ImportanceScores
from nbboruta.protocols import ImportanceFunction

# Scores real columns and shadows, given by their indices, in one fit with this kind of importance.
type ShadowScorer = Callable[[np.ndarray, np.ndarray, str | ImportanceFunction], ImportanceScores]

_MAX_COPY_COUNT = 2  # each shadow copy of the columns costs further fits
# A column leaves the null set above this multiple of the top shadow score. With a multiple of 1,
# noise columns would leave by sampling error and lower the threshold at every step.
_STEP_DOWN_RATIO = 2
# The fits among which the replaced columns are divided. At first every column may be relevant,
# so fewer are replaced in each fit.
_INITIAL_FIT_COUNT, _STEP_DOWN_FIT_COUNT = 4, 2


def compute_importance_by_substitution(
    real_indices: np.ndarray,
    source_indices: np.ndarray,
    score_columns: ShadowScorer,
    kind: str | ImportanceFunction,
) -> ImportanceScores:
    """Scores (n_real + n_shadows,), with NaN for a shadow that is outside the final null set.

    Each fit replaces only some columns, so that every fit has both shadows and real columns.
    Replacing a relevant column leaves variance unexplained, which inflates every shadow's score.
    So columns far above the shadows leave the null set, and the rest are replaced again until
    none leaves, as in the step-down procedure of Westfall and Young (1993).
    """
    shadow_indices_by_source = {
        source: np.flatnonzero(source_indices == source)
        for source in np.unique(source_indices).tolist()
    }
    source_count = len(shadow_indices_by_source)
    inactive_indices = np.setdiff1d(source_indices, real_indices)  # replaced in every fit

    def get_shadow_indices(column_indices: np.ndarray, copy_index: int) -> np.ndarray:
        indices = [shadow_indices_by_source[index][copy_index] for index in column_indices.tolist()]
        return np.array(indices, dtype=int)

    inactive_shadow_indices = get_shadow_indices(inactive_indices, 0)
    initial_scores = score_columns(real_indices, inactive_shadow_indices, kind)
    real_scores, inactive_scores = np.split(initial_scores.values, [len(real_indices)])
    shadow_scores = np.full(len(source_indices), np.nan)
    null_indices = real_indices[np.argsort(-real_scores, kind="stable")]
    copy_count = min(len(source_indices) // source_count, _MAX_COPY_COUNT)
    copy_index = 0
    while copy_index < copy_count:
        shadow_scores[inactive_shadow_indices] = inactive_scores
        is_initial = len(null_indices) == source_count
        fit_count = _INITIAL_FIT_COUNT if is_initial else _STEP_DOWN_FIT_COUNT
        for fit_index in range(min(fit_count, len(null_indices))):
            replaced_indices = null_indices[fit_index::fit_count]
            retained_indices = np.setdiff1d(real_indices, replaced_indices)
            shadow_indices = get_shadow_indices(
                np.append(replaced_indices, inactive_indices), copy_index
            )
            scores = score_columns(retained_indices, shadow_indices, initial_scores.kind)
            new_scores = scores.values[len(retained_indices) :]
            # The initial fit has already scored the first copy of the inactive columns.
            new_count = len(shadow_indices) if copy_index else len(replaced_indices)
            shadow_scores[shadow_indices[:new_count]] = new_scores[:new_count]

        threshold = _STEP_DOWN_RATIO * max(np.nanmax(shadow_scores), 0)
        is_relevant = np.isin(null_indices, real_indices[real_scores > threshold])
        if is_relevant.all():
            break
        if is_relevant.any():
            null_indices = null_indices[~is_relevant]
            shadow_scores[:] = np.nan
            copy_index = 0
        else:
            copy_index += 1
    return ImportanceScores(np.append(real_scores, shadow_scores), initial_scores.kind)
