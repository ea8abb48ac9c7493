"""Validation of options, and resolution of their defaults."""

import numpy as np
import pytest
from sklearn.svm import SVC
from synthetic_tables import make_signal_table

from nbboruta import InputError, select
from nbboruta.options import definition
from nbboruta.options.validation import resolve_options


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_round": 3}, "Did you mean 'max_rounds'"),
        ({"seed": 3}, "Did you mean 'random_state'"),
        ({"method": "borutta"}, "Did you mean 'boruta'"),
        ({"alpha": 1}, "above 0 and below 1; got 1"),
        ({"alpha": float("nan")}, "alpha takes"),
        ({"max_rounds": 2.5}, "an integer"),
        ({"max_rounds": True}, "an integer"),
        ({"n_jobs": 0}, "n_jobs takes"),
        ({"model": SVC}, "estimator"),
        ({"threshold": 3}, "'boruta' cannot use threshold"),
        ({"method": "f-test", "groups": "g"}, "cannot use groups"),
        ({"method": "f-test", "k": 1, "threshold": 2}, "not both"),
    ],
)
def test_invalid_option_raises_descriptive_error(given, message):
    with pytest.raises(InputError, match=message):
        resolve_options(given)


def test_defaults_apply_only_to_methods_that_accept_them():
    defaults = {"max_rounds": 7, "k": 3}
    assert (resolve_options({}, defaults).max_rounds, resolve_options({}, defaults).k) == (7, 3)
    assert resolve_options({"method": "powershap"}, defaults).k is None
    assert resolve_options({"method": "chi2"}, defaults).k == 3
    assert resolve_options({"method": "chi2", "threshold": 1}, defaults).k is None


def test_alpha_and_model_defaults_depend_on_rule():
    classic, two_step = resolve_options({"rule": "classic"}), resolve_options({"rule": "two-step"})
    assert (classic.alpha, classic.model) == (0.01, "random-forest")
    assert (two_step.alpha, resolve_options({}).model) == (0.05, "auto")


def test_seed_is_determined_by_generator_state():
    first, repeated, other = (
        resolve_options({"random_state": np.random.RandomState(seed)}).random_state
        for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_result_options_are_resolved_and_reproduce_run():
    result = select(make_signal_table(), "y")
    options = result.options
    assert options.task == "classification"
    assert options["model"] == options.importance == "auto"
    assert options.keys() == definition.OPTIONS.keys()
    assert select(make_signal_table(), "y", **options).table.equals(result.table)
