"""The target for right-censored durations."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nbboruta.data.target import CovariateFit, ObjectiveParameters, Target
from nbboruta.stats.metrics import compute_concordance
from nbboruta.stats.survival import compute_cumulative_hazard

_NEWTON_STEPS = 4  # the adjustment needs only an approximate fit
# Undamped Newton steps overshoot where few events are expected, so the mean expected count
# divided by this is added to the Hessian, and each step in the log hazard ratio is clipped.
_DAMPING_DIVISOR = 10
_MAX_LOG_RISK_STEP = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalTarget(Target):
    """`values` holds log-rank scores: the event indicator minus the cumulative hazard.

    Their dot product with a feature is the log-rank statistic (Peto and Peto, 1972), and a
    regression on them ranks rows by risk.
    """

    durations: np.ndarray
    events: np.ndarray
    event_name: str = "event"

    task = "survival"
    default_metric = "concordance"
    null_model_score = 0.5
    # A feature that shortens the follow-up attenuates every effect, which mimics an interaction.
    has_testable_interactions = False
    has_rank_metric = True

    @classmethod
    def from_durations(
        cls,
        durations: np.ndarray,
        events: np.ndarray,
        *,
        name: Hashable = None,
        event_name: str = "event",
    ) -> Self:
        scores = events - compute_cumulative_hazard(durations, events)
        return cls(
            values=scores, durations=durations, events=events, name=name, event_name=event_name
        )

    @property
    def strata(self) -> np.ndarray:
        return self.events.astype(int)

    @property
    def null_variances(self) -> np.ndarray:
        return self.events - self.values

    def take_rows(self, rows: np.ndarray) -> Self:
        return self.from_durations(
            self.durations[rows], self.events[rows], name=self.name, event_name=self.event_name
        )

    def residualize_values(self, fit: CovariateFit) -> Self:
        """Return the martingale residuals of a proportional hazards model (Cox, 1972)."""
        log_risk = np.zeros(len(self.values))
        expected_events = self.null_variances
        for _ in range(_NEWTON_STEPS):
            hessian = expected_events + expected_events.mean() / _DAMPING_DIVISOR
            working_response = (self.events - expected_events) / hessian
            step = fit(working_response[:, None], hessian)[:, 0]
            log_risk += step.clip(-_MAX_LOG_RISK_STEP, _MAX_LOG_RISK_STEP)
            expected_events = compute_cumulative_hazard(
                self.durations, self.events, np.exp(log_risk)
            )
        return replace(self, values=self.events - expected_events)

    def decode_values(self) -> np.ndarray:
        """Return a structured array of (event, duration), as scikit-survival expects."""
        duration_name = str(self.name)
        if duration_name in ("None", "", self.event_name):
            duration_name = "duration"
        y = np.empty(len(self.values), dtype=[(self.event_name, bool), (duration_name, float)])
        y[self.event_name] = self.events
        y[duration_name] = self.durations
        return y

    def get_lightgbm_objective(self) -> tuple[np.ndarray, ObjectiveParameters]:
        return self.values / (self.values.std() or 1.0), {"objective": "regression"}

    def score_predictions(
        self, outputs: np.ndarray, train_target: Self, weights: np.ndarray | None
    ) -> float:
        return compute_concordance(self.durations, self.events, outputs, weights)
