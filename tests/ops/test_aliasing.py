"""Where NumPy gives back its argument or a view of it, so does an op, or a write to the result raises."""

import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support import corpus, sweeps


def leaves(item):
    return [leaf for entry in item for leaf in leaves(entry)] if isinstance(item, list | tuple) else [item]


def outcome(function, arguments, convert):
    """For each writable result, which of the arguments it shares memory with."""
    given = []
    args, kwargs = sweeps.converted(arguments, lambda array: given.append(convert(array)) or given[-1])
    results = [each for each in leaves(function(*args, **kwargs)) if isinstance(each, np.ndarray)]
    return [[np.shares_memory(each, array) for array in given] if each.flags.writeable else None for each in results]


@pytest.mark.parametrize("execution", ["auto", "queued"])
def test_a_result_shares_memory_where_numpys_does(use_executor, execution):
    use_executor(execution=execution)
    missed, count = set(), 0
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for name, calls in corpus.cases(6).items():
            for function, *arguments in calls():
                expected = outcome(function, arguments, np.copy)
                if any(any(shares or ()) for shares in expected):
                    count += 1
                    found = outcome(function, arguments, ae.asarray)
                    if any(one not in (None, other) for one, other in zip(found, expected, strict=True)):
                        missed.add(name)
    assert count > 200
    assert not missed
