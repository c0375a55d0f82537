"""Draws the comparison as bars, in SVG."""

from collections.abc import Sequence
from html import escape

from .results import Measurement

ROW, LEFT, WIDTH = 22, 210, 380


def chart(measurements: Sequence[Measurement], title: str) -> str:
    scale = WIDTH / max(each.ratio(each.best_peer) for each in measurements)
    height, even = ROW * (len(measurements) + 2), LEFT + scale
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 150}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for index, each in enumerate(measurements):
        y, ratio = ROW * index + 32, each.ratio(each.best_peer)
        end = max(LEFT + ratio * scale, even) + 6
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(each.name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="16" fill="#2a78d6"/>',
            f'<text x="{end:.0f}" y="{y + 12}">{ratio:.2f} x {each.best_peer}</text>',
        ]
    return "\n".join(
        [*parts, f'<path d="M{even:.0f} 28V{height - 12}" stroke="#222"/>', "</svg>\n"]
    )
