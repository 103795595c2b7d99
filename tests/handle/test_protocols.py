import numpy as np

import asyncexec as ae


class Labelled(np.lib.mixins.NDArrayOperatorsMixin):
    """Another library's array, whose results keep a label that a conversion would lose."""

    def __array__(self, dtype=None, copy=None):
        return np.ones(2)

    def __array_ufunc__(self, ufunc, name, *inputs, **options):
        return "labelled", ufunc(*map(np.asarray, inputs)).tolist()

    def __array_function__(self, function, types, args, kwargs):
        return "labelled", function.__name__


def test_another_librarys_array_decides_what_a_call_gives(executor):
    x = ae.asarray([1.0, 2.0])
    assert x + Labelled() == np.add(x, Labelled()) == Labelled() + x == ("labelled", [2.0, 3.0])
    assert np.concatenate([x, Labelled()]) == ("labelled", "concatenate")


def test_an_update_by_another_librarys_array_still_writes(executor):
    x = alias = ae.asarray([1.0, 2.0])
    x += Labelled()
    assert alias.tolist() == [2.0, 3.0]
