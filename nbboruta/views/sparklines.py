"""Draw the target against a feature as an SVG path that fits in one table row."""

import numpy as np

from nbboruta.explanation.plot_data import EffectPlotData

# In pixels. macros.html and controls.js use the same view box.
_WIDTH, _HEIGHT, _MARGIN = 64, 18, 2
_MIN_BAR_HEIGHT = 2  # keeps the lowest level visible


def build_sparkline_path(effect: EffectPlotData) -> str:
    """Return a line for the ordered bins, and a bar for each level and for missing values."""
    values = effect.values
    if np.isnan(values).all():
        return ""
    low, high = np.nanmin(values), np.nanmax(values)
    baseline = _HEIGHT - _MARGIN
    heights = (values - low) / (high - low or 1) * (baseline - _MARGIN - _MIN_BAR_HEIGHT)
    y_positions = baseline - _MIN_BAR_HEIGHT - heights
    point_count, ordered_count = values.shape[1], effect.ordered_point_count
    x_positions = (np.arange(point_count) + 0.5) * _WIDTH / point_count
    has_one_line = len(values) == 1
    commands = []
    for line in y_positions:
        indices = np.flatnonzero(~np.isnan(line)).tolist()
        # The lines of an interaction also connect levels, since their bars would overlap.
        connected = [index for index in indices if index < ordered_count or not has_one_line]
        if connected:
            points = (f"{x_positions[index]:.0f} {line[index]:.1f}" for index in connected)
            commands.append(f"M{' '.join(points)}h0")  # "h0" draws a lone point
        commands += [
            f"M{x_positions[index] - 1:.0f} {baseline}V{line[index]:.1f}h1.5V{baseline}"
            for index in indices[len(connected) :]
        ]
    return "".join(commands)
