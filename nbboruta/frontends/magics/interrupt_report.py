"""End an interrupted magic with one line of output, and with no stale `--result` variable."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell

from nbboruta.frontends.output_area import PARTIAL_RESULT_SNIPPET


@contextmanager
def report_interrupt(
    shell: InteractiveShell,
    result_variable: str | None,
    get_partial_result: Callable[[], object] = lambda: None,
) -> Generator[None]:
    """On KeyboardInterrupt, rebind or delete `result_variable`, and raise without a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        result = get_partial_result()
        if result is None:
            shell.user_ns.pop(result_variable, None)
            message = "There is no partial result."
        elif result_variable:
            shell.push({result_variable: result})
            message = f"The partial result is in the variable {result_variable}."
        else:
            message = f"To get the partial result, run: {PARTIAL_RESULT_SNIPPET}"
        interrupt = KeyboardInterrupt(message)
        # IPython shows the lines that this hook returns in place of the traceback.
        vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {message}"]
        raise interrupt from None
