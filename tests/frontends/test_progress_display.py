"""The live plot's redraw schedule, on a simulated clock."""

from types import SimpleNamespace

from figure_inspection import get_texts
from synthetic_tables import make_signal_table

from nbboruta import select
from nbboruta.frontends import progress_display
from nbboruta.methods.snapshot import RunStatus
from nbboruta.results.sizing import replace_status


def test_slow_read_and_slow_first_plot_do_not_freeze_the_plot(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(
        progress_display, "time", SimpleNamespace(perf_counter=lambda: clock.seconds)
    )
    _, throttle = progress_display.create_redraw_throttles()
    render_times = []

    def render():
        render_times.append(clock.seconds)
        clock.seconds += 2 if len(render_times) == 1 else 0  # the first call imports matplotlib

    clock.seconds = 30  # the table was slow to read
    while clock.seconds < 36:
        throttle.call_if_due(render)
        clock.seconds += 1
    assert render_times == [31, 34, 35]


def test_live_plot_names_its_round():
    result = replace_status(select(make_signal_table(), "y", max_rounds=2), RunStatus.RUNNING)
    assert "After round 2" in get_texts(result.plot("importance"))
