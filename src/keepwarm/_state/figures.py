"""What is drawn on pyplot's open figures, which later code may go on with or save."""

from __future__ import annotations

import sys


def open_drawings() -> dict[int, list[int]]:
    """For each figure, the number of things on each of its axes."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {
        manager.num: [len(axes.get_children()) for axes in manager.canvas.figure.axes]
        for manager in (helpers.Gcf.get_all_fig_managers() if helpers else ())
    }
