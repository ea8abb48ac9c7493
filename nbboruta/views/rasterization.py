"""Rasterize a figure as PNG, with text drawn from cached glyph outlines.

Agg loads each glyph from its font three times: to measure, to lay out and to draw a string. That
is half the time of drawing a plot. Text that needs shaping or a fallback font still goes to Agg.
"""

import io
import string
from dataclasses import dataclass
from functools import cache
from typing import Literal, override

import numpy as np
from matplotlib import font_manager
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import LoadFlags
from matplotlib.image import imsave
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

_UNSHAPED_CHARACTERS = (
    f"{string.ascii_letters}{string.digits}{string.punctuation} "
    "\N{HORIZONTAL ELLIPSIS}\N{MINUS SIGN}\N{MULTIPLICATION SIGN}\N{PLUS-MINUS SIGN}"
)
_OUTLINE_PIXELS = 256  # the font size at which outlines are loaded; FreeType rounds to 1/64 pixel
_POINTS_PER_INCH = 72
_FIXED_POINT_UNIT = 2**16  # of FreeType's unhinted advance
_PNG_COMPRESSION_LEVEL = 3  # higher levels take twice as long for a tenth fewer bytes

type _MathMode = bool | Literal["TeX"]


@dataclass(frozen=True, eq=False)
class _Glyph:
    """Lengths are fractions of the font size, with the origin on the baseline."""

    vertices: np.ndarray
    codes: np.ndarray
    advance: float
    bottom: float
    top: float


@cache
def _load_glyphs(font_path: str) -> dict[str, _Glyph]:
    font, glyphs = font_manager.get_font(font_path), {}
    font.clear()
    font.set_size(_OUTLINE_PIXELS, _POINTS_PER_INCH)
    for character in _UNSHAPED_CHARACTERS:
        if font.get_char_index(ord(character)):
            metrics = font.load_char(ord(character), LoadFlags.NO_HINTING)
            pixel_vertices, codes = font.get_path()
            vertices = pixel_vertices / _OUTLINE_PIXELS
            advance = metrics.linearHoriAdvance / _FIXED_POINT_UNIT / _OUTLINE_PIXELS
            bottom, top = vertices[:, 1].min(initial=0), vertices[:, 1].max(initial=0)
            glyphs[character] = _Glyph(vertices, codes, advance, bottom, top)
    return glyphs


def _find_glyphs(text: str, properties: FontProperties, math_mode: _MathMode) -> list[_Glyph]:
    """Return the glyph of each character, or an empty list if Agg must draw `text`."""
    glyphs = _load_glyphs(font_manager.findfont(properties))
    if math_mode or not glyphs.keys() >= set(text):
        return []
    return [glyphs[character] for character in text]


class _CachedGlyphRenderer(RendererAgg):
    @override
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: _MathMode
    ) -> tuple[float, float, float]:
        glyphs = _find_glyphs(s, prop, ismath)
        if not glyphs:
            return super().get_text_width_height_descent(s, prop, ismath)
        scale = self._get_font_pixels(prop)
        width = sum(glyph.advance for glyph in glyphs)
        bottom, top = min(glyph.bottom for glyph in glyphs), max(glyph.top for glyph in glyphs)
        return scale * width, scale * (top - bottom), -scale * bottom

    @override
    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: _MathMode = False,
        mtext: Text | None = None,
    ) -> None:
        glyphs = _find_glyphs(s, prop, ismath)
        if not glyphs:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        offsets = np.cumsum([0, *(glyph.advance for glyph in glyphs[:-1])])
        vertices = np.concatenate([glyph.vertices for glyph in glyphs])
        vertices[:, 0] += offsets.repeat([len(glyph.codes) for glyph in glyphs])
        outline = Path(vertices, np.concatenate([glyph.codes for glyph in glyphs]))
        baseline = round(self.height - y)  # `y` grows downwards; a whole pixel keeps text sharp
        transform = Affine2D().scale(self._get_font_pixels(prop)).rotate_deg(angle)
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, outline, transform.translate(x, baseline), gc.get_rgb())

    def _get_font_pixels(self, properties: FontProperties) -> float:
        return properties.get_size_in_points() * self.dpi / _POINTS_PER_INCH


def rasterize_figure(figure: Figure, dpi: int) -> bytes:
    original_dpi, png = figure.dpi, io.BytesIO()
    figure.set_dpi(dpi)
    try:
        width, height = map(round, figure.bbox.size)
        renderer = _CachedGlyphRenderer(width, height, dpi)
        figure.draw(renderer)
    finally:
        figure.set_dpi(original_dpi)
    imsave(
        png,
        np.asarray(renderer.buffer_rgba()),
        format="png",
        origin="upper",
        dpi=dpi,
        pil_kwargs={"compress_level": _PNG_COMPRESSION_LEVEL},
    )
    return png.getvalue()
