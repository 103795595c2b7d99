"""Every op gives the warnings that NumPy gives, and no others: none from its planning, or from how it calls NumPy."""

import warnings

import numpy as np
import pytest

import asyncexec as ae
from tests.support import corpus, sweeps

CASES = corpus.cases(3)
MORE = ["np.maximum(a, 0, out=a)", "np.minimum(a, b, out=a)", "np.maximum(a, 0, out=a, where=m)", "v[:] = c; v"]
MORE += ["np.copyto(v, c, casting='unsafe'); v", "np.sum(c, dtype=float)", "np.array(c, float)", "np.full_like(v, c)"]
MORE += ["np.add(c, 1, out=v, casting='unsafe')", "np.cumsum(c, out=v)", "v.fill(c[0]); v", "v.put(i, c); v"]
MORE += ["np.add(c, 1, dtype=float, casting='unsafe')", "np.std(v, ddof=9)", "np.mean(v[:0])", "np.corrcoef(a[:, :1])"]
CASES |= {line: lambda line=line: [corpus.line_call(line)] for line in MORE}


def heard(function, args, kwargs, convert):
    given = sweeps.converted((args, kwargs), convert)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for result in sweeps.flat(function(*given[0], **given[1])):
            np.array(result)
    return {(each.category, str(each.message)) for each in caught}, {each.filename for each in caught}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("execution", ["auto", "queued"])
def test_an_op_warns_as_numpy_does(name, execution, use_executor):
    use_executor(execution=execution)
    for call in CASES[name]():
        found, files = heard(*call, ae.asarray)
        assert found == heard(*call, np.copy)[0]
        assert not [file for file in files if file.startswith(ae.__path__[0])]
