"""The headline rows as an SVG bar chart."""

from html import escape
from statistics import median

from rig import PEER
from tables import Results, figure, measured, ratios
from workloads import HEADLINE

WIDTH, LEFT, RIGHT, TOP, STEP, BAR = 760, 210, 70, 70, 32, 20
BLUE, INK, GREY = "#2b6cb0", "#1a202c", "#a0aec0"


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {more}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(results: Results) -> str | None:
    """None if no headline row was run against the peer."""
    bars = [
        (row, median(ratios(runs))) for row, runs in measured(HEADLINE, results) if PEER in runs
    ]
    if not bars:
        return None
    unit = (WIDTH - LEFT - RIGHT) / max(max(times, row.target) for row, times in bars)
    height = TOP + STEP * len(bars) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        box(0, 0, WIDTH, height, "white"),
        text(16, 26, "Items per second of server CPU time, as a multiple of RedisBloom's",
             'font-size="16" font-weight="bold"'),
    ]  # fmt: skip
    for place, (label, colour, width) in enumerate(
        [("Bloomery", BLUE, 14), ("RedisBloom", GREY, 14), ("goal", INK, 2)]
    ):
        x = LEFT + 120 * place
        parts += [box(x, 42, width, 14, colour), text(x + width + 6, 54, label)]
    for place, (row, times) in enumerate(bars):
        y = TOP + STEP * place
        parts += [
            text(LEFT - 10, y + 15, row.title, 'text-anchor="end"'),
            box(LEFT, y, times * unit, BAR - 5, BLUE),
            box(LEFT, y + BAR - 4, unit, 6, GREY),
            box(LEFT + row.target * unit - 1, y - 2, 2, BAR + 6, INK),
            text(LEFT + max(times, row.target) * unit + 8, y + 13, f"{figure(times)}×"),
        ]
    return "\n".join([*parts, "</svg>", ""])
