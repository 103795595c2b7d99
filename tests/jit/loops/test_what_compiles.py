"""The kinds of loop that must run as native code from start to end, with the plain function's results.

Pytest rewrites ``assert``, after which a function no longer matches its source. PYTEST_DONT_REWRITE
"""

import dataclasses
import itertools
import math
import types

import numpy as np
import pytest

from tests.support.jit import assert_all_native
from tests.support.marks import needs_native_loops

pytestmark = [needs_native_loops, pytest.mark.usefixtures("executor")]
RNG = np.random.default_rng(1)
ROW, GRID = RNG.normal(size=200), RNG.normal(size=(20, 20))
CASES, CALLS = [], 0


def case(*arguments):
    return lambda function: CASES.append(pytest.param(function, arguments, id=function.__name__)) or function


@case(RNG.normal(size=(100, 1)))
def kalman_filter(readings):
    motion, sensor = np.array([[1, 1], [0, 1]]), np.array([[1.0, 0.0]])
    x, spread, states = np.zeros(2), np.eye(2), []
    for reading in readings:
        x = motion @ x
        spread = motion @ spread @ motion.T + 0.01 * np.eye(2)
        gain = np.dot(spread, sensor.T).dot(np.linalg.inv(sensor @ spread @ sensor.T + 0.5))
        x = x + gain @ (reading - sensor @ x)
        spread = (np.eye(2) - gain @ sensor) @ spread
        states.append(x)
    return states, spread


@case(ROW[:30], ROW[30:70], lambda a, b: abs(a - b))
def time_warping(a, b, distance):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i, x in enumerate(a, start=1):
        for j, y in enumerate(b, 1):
            before = [cost[i - 1, j - 1]]
            before += [cost[i - 1, j], cost[i, j - 1]]
            cost[i, j] = distance(x, y) + min(before)
    return cost


@case(RNG.normal(size=(80, 3)), RNG.normal(size=(4, 3)))
def k_means(points, centres):
    members = [[] for _ in centres]
    for index, point in enumerate(points):
        members[np.argmin([np.linalg.norm(point - centre) for centre in centres])].append(index)
    return members


@case(RNG.normal(size=(40, 3)), RNG.normal(size=(4, 3)))
def statistics_along_axes(points, centres):
    found = []
    for point in points:
        offsets = (centres - point) / centres.std(axis=0)
        distances = np.linalg.norm(offsets, axis=1)
        lengths = [np.linalg.norm(point, 1), np.linalg.norm(point, ord=2), np.linalg.norm(point, np.inf)]
        found.append((offsets.argmax(axis=0), np.where(distances <= distances.mean())[0], np.mean(lengths)))
        found.append((np.allclose(point, points[3]), np.count_nonzero(offsets > 0), distances[0].item()))
    return found


@case(RNG.normal(size=(60, 2)))
def centres_from_comprehensions(points):
    centres, counts = points[:3], np.zeros(3)
    for _ in range(20):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == label].mean(axis=0) for label in range(3)])
        counts[labels[:2]] += 1
    return centres, counts


@case(RNG.permutation(6), list(range(9)))
def rearranging(order, items):
    found, window = [], np.zeros(6)
    for turn in range(40):
        window = np.roll(window, -1)
        window[order[:2]] = turn
        order[order] = np.roll(order, turn)
        found.append(np.vstack([np.diff(np.append(window, 1.0)), np.diag(window).sum(0)]))
        items = list(items[turn % 2 - 9 :])
    return found, items


@case(30)
def mandelbrot(size):
    counts = np.zeros((size, size), np.uint8)
    for row in range(size):
        for column in range(size):
            z, c = 0j, complex(column / 12 - 2, row / 12 - 1.2)
            while abs(z) <= 2 and counts[row, column] < 40:
                z = z**2 + c
                counts[row, column] += 1
    return counts


@case(RNG.permutation(60))
def insertion_sort(a):
    for i in range(1, len(a)):
        for j in reversed(range(i)):
            if a[j] <= a[j + 1]:
                break
            a[j], a[j + 1] = a[j + 1], a[j]
        else:
            assert a[0] == a[: i + 1].min()
            continue


@case([3, 1.5, np.float64(2), 4] * 20, (2, 3))
def lists_of_mixed_numbers(items, weights):
    totals, counts = [0], [0] * 3
    for position, (item, other) in enumerate(zip(items, reversed(items))):  # noqa: B905
        totals.append(totals[-1] + item * weights[position % 2] - other)
        counts[position % 3] += 1
    return totals, counts


@dataclasses.dataclass(slots=True, repr=False)
class Spring:
    place: float
    speed: float = 0.0

    def __repr__(self):
        return repr((self.place, self.speed))

    def __force(self, stiffness=3):
        return -stiffness * math.sin(self.place)

    def step(self, *, dt=0.01):
        self.speed += dt * self.__force()
        self.place += dt * self.speed
        return self.place, self.speed


@case(Spring(1.0), {"dt": 0.02})
def methods_and_slots(spring, options):
    path = np.empty((100, 2))
    for turn in range(100):
        path[turn] = spring.step(dt=options["dt"])
    return path


@case(ROW)
def globals_and_cells(a):
    global CALLS
    CALLS, best = 0, -math.inf

    def note(x):
        nonlocal best
        best = max(best, x)

    for item in a:
        note(item)
        CALLS += 1
        a[0] = best
    return best, CALLS


@case(GRID, RNG.integers(20, size=(20, 5)))
def gathers_and_masks(a, picks):
    out = np.zeros(20)
    for i, (row, chosen) in enumerate(zip(a, picks, strict=True)):
        out[i] = row[chosen] @ row[:5] + row[row > 0].mean()
        row[row < -1] = 0
    return out


@case(GRID[:3], GRID[3:6])
def buffers_that_swap(a, b):
    first = a
    for _ in range(7):
        b[:, 1:-1] = 0.5 * (a[:, 2:] + a[:, :-2])
        a, b = b, a
    return b is first


@case(np.arange(256, dtype=np.uint8))
def bits(data):
    state = 0xFFFF
    for byte in data:
        state = (state * 31 + int(byte) ^ state >> 3) % 1_000_003
        data[state & 255] ^= byte
    return state


@case(ROW, types.SimpleNamespace(row=np.zeros(3)))
def many_small_arrays(a, state):
    """Enough of them for several collections, with some kept in each kind of place."""
    kept, last = [], np.zeros(3)
    for turn in range(30_000):
        previous, last = last, np.array([a[turn % 200], last[0], turn])
        if turn % 1000 == 0:
            kept.append((turn, previous[1:], [last]))
            state.row = previous
    return kept, last


@case(RNG.normal(size=9000), RNG.normal(size=9000).astype(np.float32))
def long_vectors(a, b):
    out = []
    for end in range(100, 9000, 611):
        out.append((a[:end].sum(), b[:end:2].sum(), b[:end].std(), a[:end] @ b[:end], np.exp(b[:end]).max()))
    return out


@case(GRID)
def windows_of_an_image(image):
    out = np.zeros((18, 18, 5))
    for y, x in np.ndindex(out.shape[:2]):
        window = image[y : y + 3, x : x + 3]
        out[y, x] = window.sum(), window.T.max(), window.std(), np.median(window), np.sort(window[0])[1]
    return out


@case(GRID)
def neighbours(grid):
    out = np.zeros(grid.shape)
    for y, x in np.ndindex(*grid.shape):
        for dy, dx in itertools.product((-1, 0, 1), repeat=2):
            out[y, x] += grid[(y + dy) % 20, (x + dx) % 20]
    return out


@case(RNG.uniform(0, 8, (12, 3)))
def periodic_pairs(places):
    found = []
    for i, j, side in itertools.product(range(12), range(11, 0, -2), (8, 4.5)):
        offset = places[i] - places[j]
        found.append((offset - side * np.round(offset / side), offset.round(2), np.round(side / 3, 1)))
    return found


@case(GRID[:4, :4], ROW)
def best_paths(steps, readings):
    scores = np.zeros(4)
    for reading in readings:
        scores = np.max(scores + steps.T, axis=1) + reading * steps.T.sum(axis=0)
    return scores


@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_it_runs_natively(function, arguments):
    assert_all_native(function, *arguments)
