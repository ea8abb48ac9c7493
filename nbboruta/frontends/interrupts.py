"""Ensure that a keyboard interrupt ends a run, wherever Python raises it."""

import signal
import threading
from collections.abc import Generator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def propagate_interrupts(stop: threading.Event) -> Generator[None]:
    """On SIGINT, set `stop` and exit the block with KeyboardInterrupt, even if it was swallowed.

    Python discards an exception raised in a finalizer, a weakref callback or a ctypes callback.
    threadpoolctl, LightGBM and matplotlib run all three, and some estimators catch the interrupt.
    """
    previous_handler = signal.getsignal(signal.SIGINT)
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or previous_handler is None or isinstance(previous_handler, int):
        yield  # SIGINT raises no exception in this thread
        return
    is_interrupted = False

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        try:
            previous_handler(signal_number, frame)
        except KeyboardInterrupt:
            is_interrupted = True
            stop.set()
            raise

    try:
        signal.signal(signal.SIGINT, handle_signal)
        yield
    except Exception:
        # After an interrupt, an error is its consequence, such as RunCancelledError.
        if not is_interrupted:
            raise
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if is_interrupted:
        raise KeyboardInterrupt


@contextmanager
def defer_interrupts() -> Generator[None]:
    """Complete the block, and only then deliver a SIGINT that arrived during it."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or previous_handler is None:
        yield
        return
    is_interrupted = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: is_interrupted.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if is_interrupted.is_set():
        signal.raise_signal(signal.SIGINT)
