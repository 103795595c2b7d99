import fractions
import pickle

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as anp
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.processes import run_script

MATRIX = np.array([[4.0, 1.0], [1.0, 3.0]])
MAKERS = [
    "zeros(3)",
    "zeros((300, 300), 'f4', 'F')",
    "ones(shape=[2, 2], dtype=int)",
    "full((2, 2), [1, 2.5])",
    "full(2, np.arange(2).sum())",
    "array([[1, 2]], dtype='f4', ndmin=3)",
    "array(object=a)",
    "array([np.arange(2), [3, 4.5]])",
    "asarray(range(3))",
    "asfortranarray([[1, 2], [3, 4]])",
    "asarray_chkfinite([1.0])",
    "arange(5)",
    "arange(0, 1, 0.25, dtype='f4')",
    "arange(10**5)",
    "eye(2, 3, 1)",
    "identity(400)",
    "linspace(0, 1, 5)",
    "geomspace(1, 8, 4)",
    "zeros_like(a, int)",
    "full_like(a=np.ones(2), fill_value=3)",
    "fromfunction(lambda i, j: np.sqrt(i) + j, (2, 3))",
    "fromiter(iter([1, 2]), int)",
    "indices((2, 2))",
    "hanning(4)",
    "triu_indices(3)[0]",
    "mgrid[:2, :3]",
    "ogrid[:2, :3][1]",
    "r_[np.ones(2), np.ones(2).sum(), :2]",
    "fft.fftfreq(4, 0.5)",
]
COMPUTATIONS = [
    "tanh(a)",
    "add(1, a)",
    "add(a.astype('f4'), 1.5, dtype='f2')",
    "divmod(a, 2)[1]",
    "add.reduce(a, axis=1)",
    "multiply.outer(a, [1, 2])",
    "sum(a)",
    "sum(a=a, axis=0)",
    "mean([np.array(a), np.array(a)], 0)",
    "where(True, a, 0)",
    "clip(2, a, 3)",
    "concatenate([a, a])",
    "block([[a, a]])",
    "lexsort([a[0], a[1]])",
    "einsum('ij,jk', a, a)",
    "einsum('ii', a)",
    "diag(a[0])",
    "histogram(a, 2)[0]",
    "apply_along_axis(np.sum, 0, a)",
    "linalg.eigh(a).eigenvalues",
    "linalg.multi_dot([a, a, a])",
    "fft.rfft(a)",
    "nan_to_num(a)",
    "cumsum([1, 2])",
    "reshape([1, 2], (2, 1))",
    "broadcast_to(1, 3)",
]


def evaluate(module, call, array):
    return eval(f"np.{call}", {"np": module, "a": array})


@pytest.mark.parametrize("name", ["", "linalg", "fft", "random"])
def test_it_has_every_public_name(name):
    ours, theirs = (getattr(module, name) if name else module for module in (anp, np))
    assert ours.__all__ == theirs.__all__
    assert {name for name in dir(ours) if name[0] != "_"} == {name for name in dir(theirs) if name[0] != "_"}
    assert all(hasattr(ours, name) for name in theirs.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = ours.no_such_name


def test_what_is_no_function_of_arrays_is_numpys_own():
    for name in ("float32", "dtype", "pi", "newaxis", "errstate", "finfo", "memmap", "frombuffer", "s_", "__version__"):
        assert getattr(anp, name) is getattr(np, name)
    assert anp.linalg.LinAlgError is np.linalg.LinAlgError


def test_every_form_of_import_works():
    code = (
        "from asyncexec.numpy import *; from asyncexec.numpy.linalg import norm; import asyncexec.numpy.random as r;"
        "import asyncexec; print(type(norm(ones(2))).__name__, asyncexec.numpy.random is r)"
    )
    assert run_script(code).stdout.split() == ["Handle", "True"]


@pytest.mark.parametrize("call", MAKERS + COMPUTATIONS)
def test_it_gives_a_handle_with_numpys_bits(any_mode, call):
    source = MATRIX.copy()
    result = evaluate(anp, call, source)
    source[...] = 0
    assert type(result) is ae.Handle
    assert_same_bits(result, evaluate(np, call, MATRIX))


@pytest.mark.parametrize("call", COMPUTATIONS)
def test_a_computation_does_not_wait(use_executor, stall, call):
    use_executor([Cpu(1)], execution="queued")
    pending = stall(MATRIX)
    with ae.no_blocking():
        results = [evaluate(anp, call, array) for array in (MATRIX, pending)]
    stall.release()
    for result in results:
        assert_same_bits(result, evaluate(np, call, MATRIX))


@pytest.mark.parametrize(
    "call", [*MAKERS, "tanh(a)", "cumsum([1, 2])", "random.rand(2)", "random.default_rng(0).random(2)"]
)
def test_a_result_is_placed_by_the_scope(use_executor, call):
    use_executor([Cpu(1), Emulated()])
    with ae.device("GPU:0"):
        assert evaluate(anp, call, MATRIX).device.device_type == "GPU"


@pytest.mark.parametrize(
    "statement",
    [
        *(
            f"np.{name}(a)[...] = 0"
            for name in ["asarray", "ascontiguousarray", "ravel", "transpose", "real", "atleast_3d", "flip"]
        ),
        "np.array(a, copy=None)[0] = 0",
        "np.reshape(a, shape=4)[0] = 0",
        "np.split(a, 2)[1][...] = 0",
        "np.einsum('ii->i', a)[...] = 0",
        "np.astype(a, float, copy=False)[0] = 0",
        "np.meshgrid(a[0], copy=False)[0][...] = 0",
        "np.frombuffer(a)[0] = 0",
        "np.asarray(memoryview(a))[0] = 0",
        "np.put(a, 0, np.ones(1))",
        "np.copyto(a, np.ones(2))",
        "np.fill_diagonal(a, 0)",
        "np.add(a, 1, out=a)",
        "np.add(np.ones(2), 1, a[0])",
        "np.cumsum(a, 0, None, a)",
        "np.concatenate([a[1:], a[:1] * 2], out=a)",
        "np.add.at(a, 0, 1)",
        "np.add.reduce(a, 0, None, a[0])",
        "a[0] = np.inf; np.nan_to_num(a, False)",
        "d = np.diag(a); a[0, 0] = 9; a[1] = d",
        "np.random.seed(3); np.random.shuffle(a.ravel())",
        "np.random.default_rng(0).shuffle(a.ravel())",
        "np.random.default_rng(0).random(out=a)",
    ],
)
def test_no_write_to_a_numpy_array_is_lost(executor, statement):
    ours, theirs = MATRIX.copy(), MATRIX.copy()
    exec(statement, {"np": anp, "a": ours})
    exec(statement, {"np": np, "a": theirs})
    assert_same_bits(ours, theirs)
    assert not np.array_equal(ours, MATRIX)


def test_conversions_keep_or_copy_a_handle_as_numpy_would(any_mode):
    x = anp.zeros((2, 2))
    assert anp.asarray(x) is anp.asarray(x, float) is x
    anp.ascontiguousarray(x)[0, 0] = 1
    anp.array(x)[0, 1] = anp.ascontiguousarray(x.T)[1, 0] = anp.asarray(x, "f4")[1, 1] = 2
    assert x.tolist() == [[1, 0], [0, 0]]


def test_the_results_of_one_call_are_arrays_of_their_own(executor):
    rows, columns = anp.diag_indices(2)
    rows += 1
    assert columns.tolist() == [0, 1]


@pytest.mark.parametrize(
    "call",
    [
        "array([None, 1])",
        "array(np.ones(2), dtype=object)",
        "zeros(2, object)",
        "empty(10**5, dtype=object)",
        "full(10**5, None)",
        "zeros_like(np.ones(2), dtype=object)",
        "where(a > 2, None, a)",
        "multiply(np.arange(2), third)",
        "cumsum(np.arange(3), dtype=object)",
        "concatenate([np.ones(1), [third]])",
        "reshape([third, 1], (2, 1))",
        "random.default_rng(0).choice([third, None], 3)",
    ],
)
def test_objects_give_numpys_own_arrays(executor, call):
    ours, theirs = (eval(f"np.{call}", {"np": m, "a": MATRIX, "third": fractions.Fraction(1, 3)}) for m in (anp, np))
    assert type(ours) is np.ndarray and ours.dtype == object and ours.tolist() == theirs.tolist()


def test_other_arrays_keep_their_types(executor):
    pd = pytest.importorskip("pandas")
    series, masked = pd.Series([1.0, 4.0], index=["a", "b"]), np.ma.array([1.0, 4.0], mask=[0, 1])
    assert anp.sqrt(series).to_dict() == series.apply(anp.sqrt).to_dict() == {"a": 1, "b": 2}
    assert anp.sum(masked) == 1
    assert anp.add(anp.ones(2), masked).tolist() == [2, None]


def test_python_numbers_and_shapes_give_numpys_scalars(executor):
    assert (type(anp.sqrt(4)), type(anp.prod((2, 3))), type(anp.maximum(1, 2.5))) == (np.float64, np.int64, np.float64)
    assert ae.function(lambda x: x.reshape(int(anp.prod(list(x.shape)))))(MATRIX).shape == (4,)


def test_load_gives_a_handle_unless_it_maps_the_file(executor, tmp_path):
    anp.save(path := tmp_path / "matrix.npy", anp.array(MATRIX))
    assert type(anp.load(path)) is ae.Handle and type(anp.load(path, mmap_mode="r")) is np.memmap
    assert_same_bits(anp.load(path), MATRIX)


@pytest.mark.parametrize("call", ["np.sum(a)", "np.array(a)", "h + a", "np.concatenate([h, a])", "h[a]"])
def test_a_list_that_is_too_deep_or_holds_itself_is_refused(executor, call):
    deep, itself = anp.ones(2), []
    for _ in range(100_000):
        deep = [deep]
    itself.append(itself)
    for a in (deep, itself):
        with pytest.raises(ValueError):
            eval(call, {"np": anp, "a": a, "h": anp.ones(2)})


def test_functions_pickle_and_a_ufunc_is_no_method(executor):
    class Layer:
        activation = anp.tanh

    assert_same_bits(Layer().activation(MATRIX), np.tanh(MATRIX))
    assert isinstance(anp.tanh, np.ufunc) and (anp.add.nin, anp.add.__name__) == (2, "add")
    for function in (anp.tanh, anp.sum, anp.zeros, anp.linalg.norm, anp.fft.fft, anp.random.rand):
        assert pickle.loads(pickle.dumps(function)) == function


def test_an_array_made_in_a_traced_function_is_new_at_each_call(any_mode):
    @ae.function
    def tally(x):
        small, listed = anp.zeros(2), anp.array([1.0, 2.0])
        small += x
        listed += x
        return small + listed

    assert [tally(np.ones(2)).tolist() for _ in range(3)] == [[3, 4]] * 3


@pytest.mark.skipif(anp._lifting.__file__.endswith(".py"), reason="uncompiled, the wrappers have frames")
@pytest.mark.parametrize(
    "call",
    ["np.log(0)", "np.log(a)", "np.log(h)", "np.divide(1, h, out=h)", "np.array([1e300], 'f4')", "xp.log(h)"],
)
def test_a_warning_names_the_callers_line(any_mode, call):
    names = {"np": anp, "xp": ae.array_api, "a": np.zeros(2), "h": anp.zeros(2)}
    with pytest.warns(RuntimeWarning) as caught:
        np.array(eval(compile(call, "program.py", "eval"), names))
    assert {item.filename for item in caught} == {"program.py"}
