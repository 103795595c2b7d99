"""An op runs, and warns, under what was in force at its line."""

import contextvars
import ctypes
import ctypes.util
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as xnp
from asyncexec._base.numpy_warnings import call_quietly
from asyncexec.devices import Emulated
from tests.support.checks import assert_same_bits
from tests.support.harness import needs, on_linux, on_x86, run

pytestmark = pytest.mark.usefixtures("executor")

each_size = pytest.mark.parametrize("size", [4, 12_000, 300_000], ids=["now", "deferred", "queued"])


def assign_complex(x):
    y = x.copy()
    y[:] = x * 1j
    return y


WARNING = {
    "divide": lambda x: x / 0,
    "fused": lambda x: np.sqrt(x - 2) * 3 + 1,
    "nanmean": lambda x: np.nanmean(x * np.nan, axis=0),
    "nanmax": lambda x: np.nanmax(x * np.nan),
    "nanmedian": lambda x: np.nanmedian(x * np.nan, axis=0),
    "lifted nanstd": lambda x: (np if type(x) is np.ndarray else xnp).nanstd(x * np.nan),
    "empty mean": lambda x: x[x > 5].mean(),
    "variance": lambda x: x.var(ddof=10**7),
    "covariance": lambda x: np.cov(x.T, ddof=10**7),
    "complex cast": lambda x: (x * 1j).astype(float),
    "invalid cast": lambda x: (x * np.nan).astype(int),
    "complex assignment": assign_complex,
    "submit": lambda x: np.log(-x) if type(x) is np.ndarray else ae.submit(np.log, -x),
    "own op": lambda x: (np.log if type(x) is np.ndarray else ae.op(lambda x: np.log(x)))(-x),
}
each_warning = pytest.mark.parametrize("code", WARNING.values(), ids=WARNING)


def heard(code, x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        np.array(code(x))
    return caught


@each_warning
@each_size
@pytest.mark.parametrize("way", ["eager", "pending", "traced", "pure"])
def test_warnings_are_numpys_and_name_the_users_line(code, size, way):
    x = np.ones((size, 2))
    ours = {"traced": ae.function(code), "pure": ae.function(code, pure=True)}.get(way, code)
    expected = heard(code, x)
    for _ in range(2):
        caught = heard(
            ours, ae.asarray(x) + 0 * ae.asarray(np.ones(10**5)).sum() if way == "pending" else ae.asarray(x)
        )
        assert [(each.category, str(each.message)) for each in caught] == [
            (each.category, str(each.message)) for each in expected
        ]
        assert caught[0].filename == __file__ or caught[0].filename == expected[0].filename
        assert expected[0].filename != __file__ or caught[0].lineno == expected[0].lineno


@each_warning
@pytest.mark.parametrize("around", [lambda code: code, ae.function], ids=["eager", "traced"])
@pytest.mark.parametrize(("then", "now"), [("ignore", "error"), ("always", "error"), ("error", "ignore")])
def test_the_filters_at_the_line_decide(code, around, then, now, use_executor):
    use_executor(execution="queued")
    gate = threading.Event()
    pending = ae.op(lambda x: gate.wait(30) and x, infer=lambda x: x)(np.ones((100_000, 2)))
    with warnings.catch_warnings(record=True, action=then) as caught:
        result = around(code)(pending)
    with warnings.catch_warnings(record=True, action=now) as later:
        gate.set()
        error = result.future().exception(30)
    assert (isinstance(error, Warning), bool(caught), later) == (then == "error", then == "always", [])


@pytest.mark.parametrize("pure", [False, True])
def test_filters_that_traced_code_sets_apply_to_its_ops(pure):
    @ae.function(pure=pure)
    def f(x):
        with warnings.catch_warnings(action="ignore"):
            return x / 0

    for _ in range(2):
        with warnings.catch_warnings(action="error"):
            assert np.isinf(f(np.ones(2)).resolve()).all()


def test_the_default_filter_shows_a_warning_once_for_each_line(stall):
    pending = stall(np.ones(2))
    with warnings.catch_warnings(record=True, action="default") as caught:
        results = [pending / 0 for _ in range(3)]
        results.append(pending / 0)
    stall.release()
    ae.sync.wait(*results)
    assert len(caught) == 2


def test_a_users_kernel_warns_at_its_own_line_and_can_catch_its_own_warnings():
    def kernel(x):
        with warnings.catch_warnings(record=True, action="always") as own:
            warnings.warn("caught inside", stacklevel=1)
        warnings.warn("given", stacklevel=1)
        return len(own)

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert ae.submit(kernel, np.ones(1)).item() == 1
    assert [(str(each.message), each.lineno) for each in caught] == [("given", kernel.__code__.co_firstlineno + 3)]


def test_the_filters_are_left_as_they_were():
    before = warnings.filters.copy()
    np.nanmean(ae.asarray(np.ones(10**6))).resolve()
    assert warnings.filters == before


def test_a_listening_kernel_leaves_other_threads_warnings_alone():

    def kernel():
        warnings.warn("the kernel's", stacklevel=1)
        thread = threading.Thread(target=context.run, args=[warnings.warn, "another thread's"])
        thread.start()
        thread.join()

    with warnings.catch_warnings(record=True, action="always") as caught:
        context = contextvars.copy_context()
        call_quietly(kernel, ())
    assert [str(each.message) for each in caught] == ["another thread's"]


@pytest.mark.parametrize("flags", [[], ["-X", "context_aware_warnings=0"], ["-X", "context_aware_warnings=1"]])
def test_a_script_gets_its_warnings_in_both_of_pythons_modes(flags):
    if flags and sys.version_info < (3, 14):
        pytest.skip("needs Python 3.14")

    script = """if True:
        import warnings, numpy as np, asyncexec as ae
        for size in (4, 12_000, 300_000):
            x = ae.asarray(np.ones(size))
            with warnings.catch_warnings(record=True, action="always") as caught:
                results = x / 0, np.nanmean(x * np.nan)
                assert caught or size > 12_000
            early = x / 0
            with warnings.catch_warnings(action="error"):
                ae.sync.gather(early, *results)
            assert sorted((each.filename, each.lineno) for each in caught) == [("<string>", 6)] * 2, caught
    """
    done = subprocess.run([sys.executable, *flags, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "<string>:8: RuntimeWarning: divide" in done.stderr, done.stderr


@each_size
def test_a_warning_loads_no_lazy_module(size, tmp_path):
    (tmp_path / "optional_part.py").write_text("raise SystemExit('it was loaded')\n")
    (tmp_path / "user_code.py").write_text("def f(x):\n    return x / 0\n")
    script = """
        import importlib.util, sys
        import numpy as np
        import asyncexec as ae

        spec = importlib.util.find_spec("optional_part")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules["optional_part"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        import user_code

        assert np.isinf(user_code.f(ae.asarray(np.ones(int(sys.argv[1])))).resolve()).all()
    """
    run(script, size, cwd=tmp_path)


def in_place(x):
    y = x.copy()
    y += x / 3
    return y


ROUNDED = {
    "one op": lambda x: x / 3,
    "a formula": lambda x: (x / 3 + x) * 0.7,
    "a reduction": lambda x: (x / 3).sum(),
    "a write": in_place,
    "long doubles": lambda x: (x.astype(np.longdouble) / 3).astype(float),
    "a user's kernel": lambda x: ae.submit(np.divide, x, 3) if isinstance(x, ae.Handle) else x / 3,
}


@on_linux
@on_x86
@pytest.mark.parametrize("code", ROUNDED.values(), ids=ROUNDED)
@each_size
@pytest.mark.parametrize("way", ["eager", "queued", "pure", "device"])
def test_ops_round_as_their_caller_did(code, size, way, use_executor):
    use_executor(
        [ae.devices.Cpu(2), Emulated()] if way == "device" else None, execution="queued" if way == "queued" else "auto"
    )
    set_rounding, x = ctypes.CDLL(ctypes.util.find_library("m")).fesetround, np.linspace(1, 2, size + 1)
    handle = ae.asarray(x, device="GPU:0" if way == "device" else None)
    ours = ae.function(code, pure=True) if way == "pure" else code
    pairs = []
    for mode in (0, 0x800, 0, 0x400):  # to nearest, upward and downward
        set_rounding(mode)
        try:
            pairs.append((ours(handle), code(x)))
        finally:
            set_rounding(0)
    assert not np.array_equal(pairs[1][1], pairs[3][1])
    for result, expected in pairs:
        assert_same_bits(result, expected)


@needs("torch")
@on_x86
def test_ops_flush_subnormal_numbers_as_their_caller_does():
    run("""
        import numpy as np, torch
        import asyncexec as ae

        x = np.full(4_000_000, 1e-39, np.float32)
        for at_start in (False, True):
            torch.set_flush_denormal(at_start)
            with ae.Executor():
                h = ae.asarray(x)
                (h * 1.5 + h).resolve()
                torch.set_flush_denormal(not at_start)
                assert (h * 1.5).resolve().tobytes() == (x * 1.5).tobytes()
    """)


def test_results_come_from_the_users_memory_handler():
    run("""
        import ctypes as c
        import numpy as np
        from numpy._core.multiarray import _ARRAY_API
        import asyncexec as ae

        pointer_of, new_capsule = c.pythonapi.PyCapsule_GetPointer, c.pythonapi.PyCapsule_New
        pointer_of.restype, pointer_of.argtypes = c.c_void_p, [c.py_object, c.c_char_p]
        new_capsule.restype, new_capsule.argtypes = c.py_object, [c.c_void_p, c.c_char_p, c.c_void_p]
        api = c.cast(pointer_of(_ARRAY_API, None), c.POINTER(c.c_void_p))
        set_handler = c.PYFUNCTYPE(c.py_object, c.py_object)(api[304])
        get_handler = c.PYFUNCTYPE(c.py_object)(api[305])

        class Handler(c.Structure):
            _fields_ = [("name", c.c_char * 127), ("version", c.c_uint8)]
            _fields_ += [(name, c.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")]

        NAME, Malloc = b"mem_handler", c.PYFUNCTYPE(c.c_void_p, c.c_void_p, c.c_size_t)
        handler = Handler.from_buffer_copy(Handler.from_address(pointer_of(get_handler(), NAME)))
        numpys_malloc, blocks = Malloc(handler.malloc), []

        @Malloc
        def malloc(context, size):
            blocks.append((start := numpys_malloc(context, size), size))
            return start

        handler.malloc = c.cast(malloc, c.c_void_p)
        for kept in (handler, malloc, NAME):
            c.pythonapi.Py_IncRef(c.py_object(kept))
        codes = [lambda x: x + 1, lambda x: np.sin(x * 2) + x, np.cumsum, ae.function(lambda x: x * 2 + 1, pure=True)]
        for execution in ("auto", "queued"):
            with ae.Executor(execution=execution):
                for size in (1000, 20_000, 100_000, 2_000_000):
                    h = ae.asarray(np.ones(size))
                    for code in codes:
                        code(h).resolve()
                        blocks.clear()
                        previous = set_handler(new_capsule(c.addressof(handler), NAME, None))
                        result = code(h)
                        set_handler(previous)
                        address = result.resolve().ctypes.data
                        assert any(0 <= address - start < size for start, size in blocks), (execution, size, code)
    """)
