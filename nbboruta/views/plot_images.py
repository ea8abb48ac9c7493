"""Render a selection's plots as PNG. matplotlib is slow to import, so that waits for a plot."""

import struct

from nbboruta.methods.snapshot import RunStatus
from nbboruta.results.selection import Selection

DISPLAY_DPI = 100
RENDER_DPI = 140  # above the display's, so that text stays sharp on a dense screen
_PRERENDERED_PLOT_COUNT = 2  # every card has room for this many
_PNG_SIZE_OFFSET = 16  # of the width and the height in the IHDR chunk


def get_display_size(png: bytes) -> tuple[int, int]:
    """Return the width and the height at which to display a rendered figure, in CSS pixels."""
    width, height = struct.unpack_from(">II", png, _PNG_SIZE_OFFSET)
    return width * DISPLAY_DPI // RENDER_DPI, height * DISPLAY_DPI // RENDER_DPI


def has_plot_data(selection: Selection) -> bool:
    snapshot = selection.snapshot
    return bool(snapshot.history or snapshot.search_steps) or snapshot.status is RunStatus.FINISHED


def get_image_kinds(selection: Selection) -> list[str]:
    """Return the kinds of plot that have data so far, the most informative first."""
    if not has_plot_data(selection):
        return []
    from nbboruta.views.plots.selection_plots import get_plot_kinds

    return get_plot_kinds(selection)


def render_plot_image(selection: Selection, kind: str, is_narrow: bool = True) -> bytes:
    """A narrow image fits beside the table."""
    from nbboruta.views.figures import FULL_SIZE, NARROW_SIZE
    from nbboruta.views.plots.selection_plots import format_progress_caption, plot_selection

    size = NARROW_SIZE if is_narrow else FULL_SIZE
    # Only the size plot depends on the selected set.
    cache = selection.view_cache if kind == "size" else selection.snapshot_cache
    key = ("image", kind, size, format_progress_caption(selection))
    return cache.get_or_compute(key, lambda: plot_selection(selection, kind, size).render_png())


def prerender_plot_images(selection: Selection) -> None:
    """Cache the leading plots for the snapshot. The size plot is cached only for one selection."""
    for kind in get_image_kinds(selection)[:_PRERENDERED_PLOT_COUNT]:
        if kind != "size":
            render_plot_image(selection, kind)


def render_plot_images(
    selection: Selection, max_count: int | None = None, is_narrow: bool = True
) -> dict[str, bytes]:
    """Render by kind. The default rule's history is omitted, since its scores are constant."""
    kinds = get_image_kinds(selection)
    if selection.settings.is_default_rule:
        kinds = [kind for kind in kinds if kind != "history"]
    return {kind: render_plot_image(selection, kind, is_narrow) for kind in kinds[:max_count]}
