"""Draws the figures that `benchmarks.history --json` wrote as an SVG chart."""

import argparse
import json
import math
from pathlib import Path

PANELS = {"record": "Record a one-file change", "undo": "Undo it", "first": "First snapshot"}
WIDTH, LABELS, ROW, SHORTEST, DECADES = 300, 100, 17, 1e-4, 6


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def draw(results):
    shapes, y = [], 20
    for column, title in enumerate(PANELS.values()):
        shapes.append(f'<text x="{LABELS + column * WIDTH}" y="{y}" font-weight="bold">{title}</text>')
    for tree, peers in results.items():
        y += ROW * 1.5
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{tree} tree</text>')
        for peer, figures in peers.items():
            y += ROW
            shapes.append(f'<text x="8" y="{y}">{peer}</text>')
            for column, seconds in enumerate(map(figures.get, PANELS)):
                if seconds:
                    x, length = (
                        LABELS + column * WIDTH,
                        math.log10(seconds / SHORTEST) / DECADES * (WIDTH - 55),
                    )
                    colour = "#0f9488" if peer == "opendot" else "#b4b9c2"
                    shapes.append(
                        f'<rect x="{x}" y="{y - 11}" width="{length:.0f}" height="13" fill="{colour}"/>'
                    )
                    shapes.append(f'<text x="{x + length + 5:.0f}" y="{y}">{duration(seconds)}</text>')
    y += ROW * 2
    shapes.append(
        f'<text x="{LABELS}" y="{y}" fill="#666">Shorter is better. The scale is logarithmic.</text>'
    )
    size = f'width="{LABELS + WIDTH * len(PANELS)}" height="{y + 12:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    given = parser.parse_args()
    given.chart.write_text(draw(json.loads(given.figures.read_text())))
