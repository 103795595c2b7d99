"""A bar chart of speeds relative to NumPy, as SVG."""

from html import escape

WIDTH, LABELS, BAR, LINE = 760, 110, 560, 20


def draw(rows):
    """One panel for each row, with a bar for each of its timed sides."""
    parts, y = [], 26
    for row in rows:
        speeds = {name: row.seconds["NumPy"] / seconds for name, seconds in row.seconds.items()}
        scale = BAR / max(speeds.values())
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(row.work)}: speed relative to NumPy</text>')
        y += 10
        for name, speed in sorted(speeds.items(), key=lambda item: -item[1]):
            colour = {"asyncexec": "#1f6fd0", "NumPy": "#555"}.get(name, "#b8bec6")
            parts.append(f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
            parts.append(
                f'<rect x="{LABELS}" y="{y}" width="{speed * scale:.1f}" height="{LINE - 4}" fill="{colour}"/>'
            )
            parts.append(f'<text x="{LABELS + speed * scale + 6:.1f}" y="{y + 13}">{speed:.2g}</text>')
            y += LINE
        y += 28
    size = f'width="{WIDTH}" height="{y - 16}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
