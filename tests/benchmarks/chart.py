"""Bar charts of speeds relative to NumPy, as SVG."""

import math
from html import escape
from typing import NamedTuple

WIDTH, LABELS, BAR, LINE = 760, 110, 560, 20
OURS, NUMPY, OTHER, SLOWER = "#1f6fd0", "#555", "#b8bec6", "#d0701f"


class Chart(NamedTuple):
    name: str
    svg: str


def draw_peers(panels):
    """``panels`` maps each title to the speeds of its sides."""
    parts, y = [], 26
    for title, speeds in panels.items():
        scale = BAR / max(speeds.values())
        parts.append(_title(title, y))
        y += 10
        for name, speed in sorted(speeds.items(), key=lambda item: -item[1]):
            colour = OURS if name.startswith("asyncexec") else NUMPY if name == "NumPy" else OTHER
            parts += _bar(name, speed, y, LABELS + 40, LABELS + 40, speed * scale, LINE - 4, colour)
            y += LINE
        y += 28
    return _picture(parts, y - 16)


def draw_programs(title, speeds):
    """On a logarithmic scale, so that twice and half the speed are equally far from NumPy's."""
    middle, doubling, line = 260, 48, 14
    parts, y = [_title(title, 26)], 40
    for name, speed in sorted(speeds.items(), key=lambda item: -item[1]):
        length = doubling * math.log2(speed)
        parts += _bar(
            name, speed, y, 180, middle + min(length, 0), abs(length), line - 3, SLOWER if length < 0 else OURS
        )
        y += line
    return _picture([*parts, f'<path d="M{middle} 36V{y}" stroke="{NUMPY}"/>'], y + 12, font_size=11)


def _title(text, y):
    return f'<text x="12" y="{y}" font-weight="bold">{escape(text)}: speed relative to NumPy</text>'


def _bar(name, speed, y, labels_end, start, length, height, colour):
    baseline, label = y + height - 2, round(speed) if speed >= 10 else f"{speed:.2g}"
    return [
        f'<text x="{labels_end - 8}" y="{baseline}" text-anchor="end">{escape(name)}</text>',
        f'<rect x="{start:.1f}" y="{y}" width="{length:.1f}" height="{height}" fill="{colour}"/>',
        f'<text x="{start + length + 6:.1f}" y="{baseline}">{label}</text>',
    ]


def _picture(parts, height, font_size=13):
    size = f'width="{WIDTH}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="{font_size}">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
