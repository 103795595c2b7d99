"""A recording as an SVG timeline, with a lane for each worker."""

from __future__ import annotations

import html
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from .recording import AnySpan, Recording, Row
from .text import duration, printable

_PLOT_WIDTH, _ROW_HEIGHT, _MARGIN, _AXIS_HEIGHT = 800, 26, 12, 30
_CHAR_WIDTH = 7.3  # of a 12 px monospace font
_OP_COLOURS = ("#2b6cb0", "#2f855a", "#805ad5", "#0e8a96", "#b83280", "#7a6a1f")
_COPY_COLOUR, _OTHER_COLOUR, _FAILED_COLOUR = "#d9660b", "#667080", "#c81e1e"
_CALL_KEY = "#3f5b2a", "call, step or batch"
_SERVING_KEYS = {"request": ("#24344d", "request"), "wait": ("#98a2b3", "waiting")}


def timeline_svg(recording: Recording) -> str:
    rows = recording.rows()
    spans = [span for row in rows for span in row.spans]
    begin = min((span.start for span in spans), default=0.0)
    length = max(max((span.end for span in spans), default=0.0) - begin, 1e-6)
    left = 2 * _MARGIN + _CHAR_WIDTH * max((len(row.worker) for row in rows), default=0)
    bottom = _AXIS_HEIGHT + _ROW_HEIGHT * len(rows)
    width = math.ceil(left + _PLOT_WIDTH + 3 * _MARGIN)

    def x_of(moment: float) -> float:
        return left + (moment - begin) / length * _PLOT_WIDTH

    colours = _op_colours(spans)
    parts = list(_row_labels(rows, width))
    for tick in _ticks(length):
        x = x_of(begin + tick)
        parts.append(f'<path d="M{x:.1f} {_AXIS_HEIGHT - 4}V{bottom}" stroke="#d0d5dc"/>')
        parts.append(_text(x, _AXIS_HEIGHT - 10, duration(tick) if tick else "0", ' text-anchor="middle"'))
    for number, row in enumerate(rows):
        for bar in _bars(row.spans, x_of):
            parts.append(_bar(bar, x_of, _AXIS_HEIGHT + number * _ROW_HEIGHT, colours))
    legend, height = _legend(dict(_key(span, colours) for span in spans), left, bottom + _MARGIN)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" fill="#1a202c">',
            f'<rect width="{width}" height="{height}" fill="#fff"/>',
            *parts,
            *legend,
            "</svg>\n",
        ]
    )


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{attributes}>{_escaped(text)}</text>'


def _row_labels(rows: list[Row], width: int) -> Iterator[str]:
    devices = list(dict.fromkeys(row.device for row in rows))
    for number, row in enumerate(rows):
        top = _AXIS_HEIGHT + number * _ROW_HEIGHT
        if devices.index(row.device) % 2 == 0:
            yield f'<rect y="{top}" width="{width}" height="{_ROW_HEIGHT}" fill="#f1f3f6"/>'
        yield _text(_MARGIN, top + 17, row.worker)


def _ticks(length: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(length / 8))
    step = next(power * factor for factor in (1, 2, 5, 10) if length / (power * factor) <= 9)
    return [number * step for number in range(int(length / step) + 1)]


def _op_colours(spans: list[AnySpan]) -> dict[str, str]:
    """The ops that took longest get a colour each."""
    seconds: dict[str, float] = defaultdict(float)
    for span in spans:
        if span.category == "op":
            seconds[span.name] += span.end - span.start
    return dict(zip(sorted(seconds, key=lambda name: -seconds[name]), _OP_COLOURS, strict=False))


def _key(span: AnySpan, colours: dict[str, str]) -> tuple[str, str]:
    """The span's colour, and what the legend calls that."""
    if span.failed:
        return _FAILED_COLOUR, "failed"
    if span.category == "copy":
        return _COPY_COLOUR, "copy (_Send)"
    if span.category != "op":
        return _SERVING_KEYS.get(span.category, _CALL_KEY)
    return (colours[span.name], span.name) if span.name in colours else (_OTHER_COLOUR, "other ops")


def _bars(spans: list[AnySpan], x_of: Callable[[float], float]) -> list[list[AnySpan]]:
    """Spans that share one pixel make one bar, so the picture's size does not grow with the number of nodes."""
    bars: list[list[AnySpan]] = []
    for span in spans:
        if bars and x_of(span.end) - x_of(bars[-1][0].start) < 1:
            bars[-1].append(span)
        else:
            bars.append([span])
    return bars


def _bar(spans: list[AnySpan], x_of: Callable[[float], float], top: int, colours: dict[str, str]) -> str:
    main = max(spans, key=lambda span: (span.failed, span.end - span.start))
    x = x_of(spans[0].start)
    width = max(x_of(spans[-1].end) - x - 0.5, 1.0)  # a hairline parts neighbours
    facts = [f"{main.name}: {duration(main.end - main.start)}", *(f"{k}: {v}" for k, v in main.facts().items())]
    if len(spans) > 1:
        facts.append(f"also here: {', '.join(sorted({span.name for span in spans if span is not main}))}")
    name = printable(main.name)
    fits = width >= _CHAR_WIDTH * len(name) + 6
    return (
        "<g><title>" + "\n".join(map(_escaped, facts)) + "</title>"
        f'<rect x="{x:.1f}" y="{top + 3}" width="{width:.1f}" height="{_ROW_HEIGHT - 6}" '
        f'fill="{_key(main, colours)[0]}"/>' + (_text(x + 3, top + 17, name, ' fill="#fff"') if fits else "") + "</g>"
    )


def _legend(names: dict[str, str], left: float, top: int) -> tuple[list[str], int]:
    """Its elements, and the height of the whole picture."""
    parts = [] if names else [_text(left, top + 11, "No nodes ran.")]
    x = left
    for colour, name in names.items():
        name = printable(name)[:60]
        width = _CHAR_WIDTH * len(name) + 36
        if x + width > left + _PLOT_WIDTH:
            x, top = left, top + 20
        parts += f'<rect x="{x:.1f}" y="{top}" width="12" height="12" fill="{colour}"/>', _text(x + 17, top + 11, name)
        x += width
    return parts, top + 12 + _MARGIN
