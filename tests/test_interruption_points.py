"""The helper that the tests of interruptions rely on does reach each point, and does notice a swallowed exception."""

import asyncio
import contextlib

import pytest

from tests.support.interruptions import Interrupted, both_kinds, each_point


@both_kinds
def test_each_point_is_reached_once(error_type):
    def fill(items):
        items.append(1)
        items.append(2)

    lengths = []
    for point in each_point(error_type):
        items = []
        with point:
            fill(items)
        lengths.append(len(items))
    assert lengths == [0, 1, 2, 2]


def test_a_swallowed_exception_fails_the_test():
    def careless():
        with contextlib.suppress(Exception):
            abs(1)

    with pytest.raises(pytest.fail.Exception, match="swallowed"):
        for point in each_point(Interrupted):
            with point:
                careless()


async def test_the_event_loop_is_spared():
    reached = 0
    for point in each_point(Interrupted):
        with point:
            await asyncio.sleep(0.001)
            abs(1)
        reached += point.where is not None
    assert reached == 1
