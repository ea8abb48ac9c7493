"""Display progress: a live table and plot in a notebook, or a progress bar in a terminal."""

import base64
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tqdm import tqdm

from nbboruta.frontends.interrupts import propagate_interrupts
from nbboruta.frontends.namespace import get_running_shell
from nbboruta.frontends.output_area import OutputArea, open_output_area, show_in_consoles
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.views import html, summary, text
from nbboruta.views.plot_images import has_plot_data, prerender_plot_images, render_plot_images

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult

    from nbboruta.frontends.result import Result

# The time fractions limit live rendering to about a tenth of the run in total.
_TABLE_INTERVAL_SECONDS = 0.2
_TABLE_TIME_FRACTION = 0.04
_PLOT_INTERVAL_SECONDS = 1.0
_PLOT_TIME_FRACTION = 0.07


class Throttle:
    """Limit a render callback by a minimum interval and a maximum fraction of elapsed time."""

    def __init__(
        self, min_interval: float, max_time_fraction: float, initial_delay: float = 0.0
    ) -> None:
        self._min_interval = min_interval
        self._max_time_fraction = max_time_fraction
        self._is_first_call = True
        self._initial_delay = initial_delay
        self._due_time: float | None = None

    def call_if_due(self, render: Callable[[], None]) -> None:
        start_time = time.perf_counter()
        if self._due_time is None:  # not set earlier, since reading the table may take long
            self._due_time = start_time + self._initial_delay
        if start_time < self._due_time:
            return
        render()
        # The first call also loads modules and fonts, so its duration is not representative.
        duration = 0.0 if self._is_first_call else time.perf_counter() - start_time
        self._is_first_call = False
        self._due_time = start_time + max(self._min_interval, duration / self._max_time_fraction)


def create_redraw_throttles() -> tuple[Throttle, Throttle]:
    """Return the table throttle and the plot throttle. A short run renders only its final plot."""
    table_throttle = Throttle(_TABLE_INTERVAL_SECONDS, _TABLE_TIME_FRACTION)
    plot_throttle = Throttle(
        _PLOT_INTERVAL_SECONDS, _PLOT_TIME_FRACTION, initial_delay=_PLOT_INTERVAL_SECONDS
    )
    return table_throttle, plot_throttle


class ProgressDisplay:
    """The base class, which displays nothing."""

    def show_status(self, message: str) -> None:
        """Display the progress of a step before the run."""

    def update(self, result: Result) -> None:
        """Display an intermediate result."""

    def prerender_result(self, result: Result) -> None:
        """Fill the caches that `close` reads, without displaying anything."""

    def close(self, result: Result | None, is_interrupted: bool = False) -> None:
        """Display the final result, which is None if the run produced none."""


class TerminalProgressDisplay(ProgressDisplay):
    def __init__(self) -> None:
        # `disable=None` disables the progress bar for files and pipes.
        self._progress_bar = tqdm(
            total=100, leave=False, disable=None, bar_format="{percentage:3.0f}%|{bar:20}| {desc}"
        )

    def show_status(self, message: str) -> None:
        self._progress_bar.set_description_str(message)

    def update(self, result: Result) -> None:
        progress_bar = self._progress_bar
        if progress_bar.disable:
            return
        _, completed_fraction = summary.describe_progress(result)
        progress_bar.set_description_str(text.format_status(result), refresh=False)
        progress_bar.update(round(100 * completed_fraction) - progress_bar.n)

    def close(self, result: Result | None, is_interrupted: bool = False) -> None:
        self._progress_bar.close()


class NotebookProgressDisplay(ProgressDisplay):
    def __init__(self, output_area: OutputArea) -> None:
        self._card_area = output_area
        self._live_images: dict[str, bytes] = {}
        self._table_throttle, self._plot_throttle = create_redraw_throttles()

    def show_status(self, message: str) -> None:
        self._card_area.show_message(message)

    def update(self, result: Result) -> None:
        if has_plot_data(result):  # otherwise an empty call would pass for the slow first one
            self._plot_throttle.call_if_due(lambda: self._render_live_plot(result))
        self._table_throttle.call_if_due(
            lambda: self._show_card(result, text.format_status(result))
        )

    def prerender_result(self, result: Result) -> None:
        prerender_plot_images(result)

    def close(self, result: Result | None, is_interrupted: bool = False) -> None:
        if result is None:
            self._card_area.clear()
        else:
            resume_code = self._card_area.resume_code if is_interrupted else ""
            plain_text = text.format_selection(result)
            self._show_card(result, plain_text, resume_code)
            for png in render_plot_images(result, 1).values():
                encoded_png = base64.b64encode(png).decode()
                show_in_consoles({"image/png": encoded_png, "text/plain": "<plot>"})
            show_in_consoles({"text/plain": plain_text})
            self._clear_card_if_cell_returns(result)

    def _show_card(self, result: Result, plain_text: str, resume_code: str = "") -> None:
        card = html.render_selection_card(result, resume_code, self._live_images)
        self._card_area.show_bundle({"text/html": card, "text/plain": plain_text})

    def _render_live_plot(self, result: Result) -> None:
        self._live_images = render_plot_images(result, 1)

    def _clear_card_if_cell_returns(self, result: Result) -> None:
        """A cell that evaluates to `result` would otherwise display the card twice."""
        shell = get_running_shell()
        if shell is None:
            return
        result_reference = weakref.ref(result)

        def handle_cell_end(execution: ExecutionResult | None) -> None:
            shell.events.unregister("post_run_cell", handle_cell_end)
            cell_value = execution.result if execution else None
            if cell_value is not None and cell_value is result_reference():
                self._card_area.clear()

        shell.events.register("post_run_cell", handle_cell_end)


def create_progress_display(progress: str, output_area: OutputArea | None) -> ProgressDisplay:
    if output_area is not None:
        return NotebookProgressDisplay(output_area)
    return TerminalProgressDisplay() if progress == "auto" else ProgressDisplay()


@contextmanager
def open_status_line(progress: str) -> Generator[tuple[CancellationToken, Callable[[str], None]]]:
    """Yield a cancellation token, which is set on exit, and a callback that shows a status."""
    stop = threading.Event()
    output_area = open_output_area(progress)
    is_terminal_enabled = output_area is None and progress != "off"
    # `disable=None` lets tqdm disable itself when the stream is not a terminal.
    disable = None if is_terminal_enabled else True
    with tqdm(leave=False, disable=disable, bar_format="{desc}") as terminal_line:
        show_status = output_area.show_message if output_area else terminal_line.set_description_str
        try:
            with propagate_interrupts(stop):
                yield stop, show_status
        finally:
            stop.set()
            if output_area:
                output_area.clear()
