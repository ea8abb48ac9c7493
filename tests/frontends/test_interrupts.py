"""A SIGINT ends a run even if its KeyboardInterrupt is swallowed."""

import ctypes
import itertools
import signal
from contextlib import suppress

import pytest
from sklearn.linear_model import LogisticRegression
from synthetic_tables import compute_random_importance, make_signal_table

import nbboruta
from nbboruta.frontends.execution import extend_round_budget, run_with_display
from nbboruta.frontends.output_area import format_resume_code
from nbboruta.frontends.progress_display import ProgressDisplay

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.all_cores,
]
MAX_ROUNDS = 30


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A process that a shell starts in the background ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def send_sigint():
    signal.raise_signal(signal.SIGINT)


def send_sigint_in_finalizer():
    class Finalized:
        def __del__(self):
            send_sigint()

    Finalized()


def send_sigint_in_ctypes_callback():
    ctypes.CFUNCTYPE(None)(send_sigint)()


def send_sigint_and_suppress_exception():
    with suppress(KeyboardInterrupt):
        send_sigint()


@pytest.mark.parametrize(
    "interrupt",
    [
        send_sigint,
        send_sigint_in_finalizer,
        send_sigint_in_ctypes_callback,
        send_sigint_and_suppress_exception,
    ],
)
def test_sigint_ends_selection_with_resumable_result(interrupt):
    call_counter = itertools.count(1)

    def compute_importance(model, X, y):
        if next(call_counter) == 3:
            interrupt()
        return compute_random_importance(model, X, y)

    options = {"model": LogisticRegression(), "importance": compute_importance, "n_jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        nbboruta.select(
            make_signal_table(), "y", min_rounds=MAX_ROUNDS, max_rounds=MAX_ROUNDS, **options
        )
    result = nbboruta.partial_result()
    assert result.status == "interrupted"
    assert len(result.history) <= 3
    assert result.resume().status == "finished"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_swallowed_sigint_ends_evaluation_and_keeps_selection():
    def compute_score(model, X, y):
        send_sigint_and_suppress_exception()
        return model.score(X, y)

    with pytest.raises(KeyboardInterrupt):
        nbboruta.evaluate(
            make_signal_table(), "y", method="f-test", k=2, cv=2, scoring=compute_score, n_jobs=1
        )
    assert nbboruta.partial_result().status == "finished"


class InterruptedDisplay(ProgressDisplay):
    """Receives one SIGINT at its first update, and another while it closes."""

    closed_status = None

    def update(self, result):
        send_sigint()

    def close(self, result, is_interrupted=False):
        send_sigint()
        self.closed_status = result.status


def test_second_sigint_lets_display_close_and_resume_code_binds_variables():
    initial = nbboruta.select(make_signal_table(), "y", max_rounds=1)
    display = InterruptedDisplay()
    with pytest.raises(KeyboardInterrupt):
        run_with_display(extend_round_budget(initial, MAX_ROUNDS), display)
    assert display.closed_status == "interrupted"
    variables = {}
    exec(format_resume_code("run", "reduced"), variables)
    assert variables["run"].status == "finished"
    assert list(variables["reduced"]) == ["a", "b", "y"]
