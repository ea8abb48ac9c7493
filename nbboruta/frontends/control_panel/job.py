"""Run one cancellable job at a time, in a background thread if the host supports it."""

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext

from joblib import cpu_count, parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from nbboruta.runtime.thread_limits import get_thread_limit, limit_threads

type JobFunction = Callable[[threading.Event], None]


def has_threaded_widget_support() -> bool:
    """Colab ignores widget updates from threads, ipykernel 7.0 raises, Pyodide has no threads."""
    ipykernel_version = getattr(sys.modules.get("ipykernel"), "version_info", ())
    is_colab = "google.colab" in sys.modules
    return not (is_colab or ipykernel_version[:2] == (7, 0) or sys.platform == "emscripten")


class BackgroundJob:
    def __init__(self, background: bool) -> None:
        self._is_background = background
        self._stop_event = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, job_function: JobFunction) -> None:
        self.wait()
        self._stop_event = stop = threading.Event()
        if not self._is_background:
            job_function(stop)
            return
        # These three settings are thread-local, so copy the caller's to the background thread.
        sklearn_config = get_config()
        openmp_threads = get_thread_limit("openmp", cpu_count())
        backend = get_active_backend(prefer="threads")[0]
        is_thread_backend = getattr(backend, "supports_sharedmem", False)

        def run_with_caller_settings() -> None:
            with (
                config_context(**sklearn_config),
                limit_threads("openmp", openmp_threads),
                nullcontext() if is_thread_backend else parallel_config(backend=backend),
            ):
                job_function(stop)

        self._thread = threading.Thread(
            target=run_with_caller_settings, name="nbboruta panel", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()

    def wait(self, timeout: float | None = None) -> None:
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(timeout)
