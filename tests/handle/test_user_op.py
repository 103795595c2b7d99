import asyncio

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Emulated
from tests.support.placement import short


def like(x, *others, **attrs):
    return x


@ae.op(infer=lambda x, axes, *, scale=1: ae.ArraySpec(x.shape, x.dtype), pure=True)
def flip(x, axes, *, scale=1):
    """Reverse some axes."""
    return np.flip(x, tuple(axes)) * scale


@ae.op(outputs=("parts", "count"), infer=lambda x, *, n: ([ae.ArraySpec(x.shape[0] // n, x.dtype)] * n, COUNT))
def split(x, *, n):
    return np.split(x, n), np.int64(n)


COUNT = ae.ArraySpec((), np.int64)


def test_inputs_and_attributes(any_mode):
    y = flip(np.arange(4.0).reshape(2, 2), axes=[0, 1], scale=2)
    assert y.tolist() == [[6, 4], [2, 0]]
    assert flip(y, [0]).tolist() == [[2, 0], [6, 4]]
    assert isinstance(flip, ae.Op) and (flip.__name__, flip.__doc__) == ("flip", "Reverse some axes.")


def test_infer_makes_specs_known_at_once(executor, stall):
    with ae.no_blocking():
        parts, count = split(stall(np.arange(6.0)), n=3)
        assert [(h.shape, h.dtype) for h in (*parts, count)] == [((2,), np.float64)] * 3 + [((), np.int64)]
    stall.release()
    assert (type(parts), [part.tolist() for part in parts], int(count)) == (list, [[0, 1], [2, 3], [4, 5]], 3)


def test_without_infer_the_data_decide(executor):
    values, counts = ae.op(lambda x: np.unique(x, return_counts=True), outputs=["values", "counts"])([3, 1, 3])
    assert (values.shape, values.tolist(), counts.tolist()) == ((2,), [1, 3], [1, 2])


def test_lists_star_arguments_scalars_and_none(any_mode):
    @ae.op
    def total(items, nothing, bias=None, *more, self=1):
        assert (type(items), nothing, bias) == (list, [], None)
        return (sum(items) + sum(more)) * self

    x = ae.asarray(np.ones(2, "f4"))
    y = total((x, x.resolve()), [], None, x, 2, self=3)
    assert (y.tolist(), y.dtype) == ([15, 15], np.float32)


def test_attributes_are_as_of_the_call(executor, stall):
    weights = {"w": [np.ones(4)]}
    y = ae.op(lambda x, *, weights: x * weights["w"][0])(stall(), weights=weights)
    weights["w"][0][:] = 7
    stall.release()
    assert y.tolist() == [1] * 4


def test_equal_attributes_of_other_types_are_other_calls(executor):
    scale = ae.op(lambda x, *, by: x * by, infer=lambda x, *, by: ae.ArraySpec(x.shape, np.result_type(x.dtype, by)))
    assert [scale([True], by=by).resolve().dtype for by in (1, 1.0, True)] == [np.int64, np.float64, np.bool_]


def test_inputs_are_read_only(use_executor):
    use_executor([Emulated()])
    change = ae.op(lambda x: np.add(x, 1, out=x))
    change.kernel("GPU")(change.__wrapped__)
    for device in ("CPU:0", "GPU:0"):
        x = ae.asarray([1], device=device)
        with pytest.raises(ValueError, match="read-only"):
            change(x).resolve()
        assert x.tolist() == [1]


def test_results_share_nothing_with_inputs_or_each_other(executor):
    def twice(x):
        y = x + 1
        return x, y, y

    x = ae.asarray([1.0])
    a, b, c = ae.op(twice, outputs=list("abc"), infer=lambda x: (x, x, x))(x)
    a += 10
    b += 20
    assert [h.tolist() for h in (x, a, b, c)] == [[1], [11], [22], [2]]


@pytest.mark.parametrize("pure", [True, False])
def test_only_pure_work_is_dropped(executor, stall, pure):
    calls = []
    ae.op(lambda x: calls.append(1) or x, pure=pure)(stall())
    executor.stats()  # the scheduler has now heard that the handle is gone
    stall.release()
    ae.sync.drain()
    assert calls == ([] if pure else [1])


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
@pytest.mark.parametrize("shape_known", [True, False])
@pytest.mark.parametrize("kernel", [lambda x: x[:1], lambda x: x.astype("f4")], ids=["shape", "dtype"])
def test_a_result_that_contradicts_infer_fails_the_node(use_executor, device, shape_known, kernel):
    use_executor([Emulated()])
    liar = ae.op(kernel, name="liar", infer=like)
    liar.kernel("GPU")(kernel)
    x = ae.asarray([1.0, 2.0], device=device)
    y = liar(x if shape_known else x[x > 0])
    with pytest.raises(ValueError, match=r"result 0 of liar .* but infer promised"):
        y.resolve()


def test_the_wrong_number_of_results_fails_the_node(executor):
    with pytest.raises(ValueError, match="must give a tuple of 2"):
        ae.op(lambda x: x, outputs=("a", "b"))([1, 2])[0].resolve()
    with pytest.raises(ValueError, match="promised a list of 2"):
        ae.op(lambda x: [x], infer=lambda x: [x, x])([1])[1].resolve()


def test_an_error_of_infer_comes_at_the_call_if_it_can(executor):
    def vectors_only(x):
        if len(x.shape) != 1:
            raise NotImplementedError("vectors only")
        return x

    same = ae.op(lambda x: x, infer=vectors_only)
    with pytest.raises(NotImplementedError):
        same(np.ones((2, 2)))
    late = same(ae.submit(np.ones, (2, 2)))
    with pytest.raises(NotImplementedError):
        late.resolve()
    assert same(ae.submit(np.ones, 2)).tolist() == [1, 1]


def test_an_input_of_unknown_shape_still_gives_the_dtype(executor, stall):
    x = stall(np.arange(4, dtype="f4"))
    with ae.no_blocking():
        y = flip(x[x > 1], [0])
        assert y.dtype == np.float32
    stall.release()
    assert y.tolist() == [3, 2]


def test_what_infer_makes_of_an_unknown_dtype_is_not_trusted(executor):
    promote = ae.op(lambda x: x + 1, infer=lambda x: ae.ArraySpec(x.shape, np.result_type(x.dtype, 1)))
    assert promote(ae.submit(np.ones, 2, "i1")).dtype == np.int8


def test_a_list_output_that_needs_an_unknown_shape_is_never_one_array(executor):
    x = ae.submit(np.arange, 4.0)
    with pytest.raises(ValueError, match="Read that input's shape before the call"):
        split(x, n=2)[0].resolve()
    assert x.shape == (4,)
    assert [part.tolist() for part in split(x, n=2)[0]] == [[0, 1], [2, 3]]


def test_a_kernel_registered_later_is_used(use_executor):
    use_executor([Emulated(), Emulated("NPU")])
    which = ae.op(lambda x: 0, infer=lambda x: COUNT)
    results = [which([1])]
    which.kernel("NPU")(lambda x: 1)
    results.append(which([1]))
    which.kernel("gpu")(lambda x: 2)
    results.append(which([1]))
    assert [(short(y.device), int(y)) for y in results] == [("CPU:0", 0), ("NPU:0", 1), ("GPU:0", 2)]


def test_an_op_without_inputs(any_mode):
    assert ae.op(lambda *, n: np.arange(n))(n=3).tolist() == [0, 1, 2]


def test_an_async_kernel(any_mode):
    @ae.op(outputs=("a", "b"), infer=lambda x, *, by: (x, x))
    async def both(x, *, by):
        await asyncio.sleep(0)
        return x + by, ae.submit(np.subtract, x, by)

    assert [y.tolist() for y in both([5], by=2)] == [[7], [3]]
    with pytest.raises(TypeError, match="only a CPU kernel may be async"):
        both.kernel("GPU")(both.__wrapped__)


def test_a_kernels_error_names_the_op_and_the_line(executor):
    with pytest.raises(ZeroDivisionError) as error:
        ae.op(lambda: 1 // 0, name="divide")().resolve()
    assert "in divide (node" in error.value.__notes__[0] and __file__ in error.value.__notes__[0]


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda: ae.op("blur"), TypeError, r"op\(name='blur'\)"),
        (lambda: ae.op(like, infer=COUNT), TypeError, "infer must be a function"),
        (lambda: ae.op(like, outputs=()), ValueError, "at least one output"),
        (lambda: ae.op(like, outputs=("x",)), ValueError, "distinct names"),
        (lambda: flip.kernel("GPU", host_memory=["scale"]), ValueError, "'scale'"),
        (lambda: flip.kernel("GPU:0"), ValueError, "device type"),
        (lambda: flip([1]), TypeError, r"flip\(\).*axes"),
        (lambda: flip([1], [0], scale=ae.asarray(2)), TypeError, "cannot be handles"),
        (lambda: flip([1], [0], scale=[ae.asarray(2)]), TypeError, "cannot be handles"),
        (lambda: ae.op(like, infer=lambda x: (x.shape, x.dtype))([1]), TypeError, "must give an ArraySpec"),
    ],
)
def test_mistakes_are_named_at_once(executor, mistake, error, text):
    with pytest.raises(error, match=text):
        mistake()


@pytest.mark.parametrize("container", [tuple, list])
@pytest.mark.parametrize("way", ["one output", "one of two outputs", "submit"])
def test_arrays_of_several_dtypes_are_not_stacked(executor, container, way):
    def parts(x):
        return container(np.frexp(x))

    calls = {
        "one output": ae.op(parts),
        "one of two outputs": lambda x: ae.op(lambda x: (x, parts(x)), outputs=("same", "parts"))(x)[1],
        "submit": lambda x: ae.submit(parts, x),
    }
    with pytest.raises(TypeError, match="several"):
        calls[way](ae.asarray([1.5, 40.0])).resolve()
