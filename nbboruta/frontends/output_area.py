"""An updatable notebook output. It has no slow imports, so it can appear before pandas loads."""

import html

from nbboruta.frontends.namespace import get_running_shell

type MimeBundle = dict[str, str]

LOADING_MESSAGE = "Reading the table…"
# Includes the import because `%load_ext` does not bind the name `nbboruta`.
PARTIAL_RESULT_SNIPPET = "import nbboruta; nbboruta.partial_result()"


def format_resume_code(
    result_variable: str | None = None, output_variable: str | None = None
) -> str:
    """Return one line that completes the partial result and binds the magic's variables."""
    import_statement, partial_result = PARTIAL_RESULT_SNIPPET.split("; ")
    statements: list[str] = [import_statement]
    result = f"{partial_result}.resume()"
    if result_variable:
        statements.append(f"{result_variable} = {result}")
    if output_variable:
        statements.append(f"{output_variable} = {result_variable or result}.data")
    if not (result_variable or output_variable):
        statements.append(result)
    return "; ".join(statements)


class OutputArea:
    """A display output rather than a widget, so its final content is saved with the notebook."""

    def __init__(self, placeholder: str = "") -> None:
        from IPython.display import DisplayHandle

        self.has_placeholder = True
        self.resume_code = format_resume_code()  # shown if the run in this area ends early
        self._handle = DisplayHandle()
        self._handle.display(_build_message_bundle(placeholder), raw=True)

    def show_bundle(self, bundle: MimeBundle) -> None:
        self.has_placeholder = False
        self._handle.update(bundle, raw=True)

    def show_message(self, message: str) -> None:
        self.show_bundle(_build_message_bundle(message))

    def clear(self) -> None:
        self.show_message("")


def open_output_area(progress: str) -> OutputArea | None:
    """Return a new output area if `progress` is "auto" and a kernel is running, else None."""
    has_kernel = getattr(get_running_shell(), "kernel", None) is not None
    return OutputArea(LOADING_MESSAGE) if progress == "auto" and has_kernel else None


def show_in_consoles(bundle: MimeBundle) -> None:
    """Display `bundle` only in Spyder and qtconsole, which ignore HTML and display updates.

    Notebooks prefer the empty HTML representation that is added here.
    """
    from IPython.display import display

    display({**bundle, "text/html": "<span></span>"}, raw=True)


def _build_message_bundle(message: str) -> MimeBundle:
    return {
        "text/plain": message,
        "text/html": f'<div style="opacity:.7">{html.escape(message)}</div>',
    }
