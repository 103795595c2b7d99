import copy
import pickle

import numpy as np
import pytest

import asyncexec as ae
import asyncexec.numpy as anp
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits

LARGE = 100_000
# ``a`` makes an array: a handle on our side.
DRAWS = """
    beta(a([1, 2]), 2)  binomial(5, a([[0.5], [0.2]]), (2, 3))  chisquare(2, 3)  dirichlet(a([1, 2, 3]), 2)
    choice(5)  choice(a([[1, 2], [3, 4]]), 3, axis=1)  choice(LARGE, 3, replace=False)  choice(["x", "yz"], 4)
    choice(3, (2, 2), p=a([0.5, 0.25, 0.25]))  choice(a([1.5, 2.5]))  exponential(a(2.0))  f(1, 2, LARGE)
    gamma(a([1, 2]), 2)  geometric(0.5, LARGE)  gumbel()  hypergeometric(a([5, 6]), 3, 2)  integers(9)
    integers(0, a([5, 9]), dtype="u1", endpoint=True)  integers(2, size=LARGE, dtype=bool)  laplace(size=a(2))
    logistic(a([0]))  lognormal(0, 1, (2, 2))  logseries(a([0.5]))  multinomial(a([3, 4]), [0.5, 0.5])
    multinomial(3, a([[0.5, 0.5]] * 3), (2, 3))  multivariate_hypergeometric(a([3, 4]), 2, 3)
    multivariate_normal(a([0, 1]), np.eye(2), 3)  negative_binomial(3, a([0.5]))  noncentral_chisquare(a([1]), 2)
    noncentral_f(a([1]), 2, 3)  normal(a([0.0, 1.0]), np.ones((2, 1)))  normal([a(1.0), a(2.0)])  pareto(a([1]))
    permutation(5)  permutation(LARGE)  permutation(a([[1, 2, 3], [4, 5, 6]]), axis=1)  permuted(a([[1, 2], [3, 4]]))
    poisson(a([3]))  power(a([2]))  random()  random(LARGE, "f4")  random(out=a([[0.0] * 3] * 2).T)  rayleigh(a([1]))
    standard_cauchy(LARGE)  standard_exponential(LARGE, method="inv")  standard_gamma(a([1]), dtype=np.float32)
    standard_normal((LARGE, 2))  standard_t(a([2]))  triangular(0, a([0.5]), 1)  uniform(a(1), 2)
    vonmises(a([0]), 1)  wald(a([1]), 1)  weibull(a([1]))  zipf(a([2]))
"""
CALLS = [call.strip() for call in DRAWS.replace("\n", "  ").split("  ") if call.strip()]


def draw_all(generator, make, calls=CALLS):
    return [eval(f"rng.{call}", {"rng": generator, "a": make, "np": np, "LARGE": LARGE}) for call in calls]


def test_every_method_is_covered():
    names = {name for name in dir(np.random.Generator) if name[0] != "_"}
    assert names == {name for name in dir(anp.random.Generator) if name[0] != "_"}
    assert names - {call.partition("(")[0] for call in CALLS} == {"bit_generator", "bytes", "shuffle", "spawn"}


def test_the_numbers_are_numpys(any_mode):
    ours, theirs = anp.random.default_rng(7), np.random.default_rng(7)
    for call, result, expected in zip(CALLS, draw_all(ours, ae.asarray), draw_all(theirs, np.array), strict=True):
        assert type(result) is ae.Handle, call
        assert_same_bits(result, expected, call)
    assert ours.bytes(4) == theirs.bytes(4) and ours.bit_generator.state == theirs.bit_generator.state
    assert_same_bits(ours.spawn(2)[1].random(2), theirs.spawn(2)[1].random(2))


def test_draws_keep_their_order_behind_a_pending_input_and_do_not_wait(executor, stall):
    ours, theirs = anp.random.default_rng(7), np.random.default_rng(7)
    with ae.no_blocking():
        results = [ours.normal(stall()), *draw_all(ours, ae.asarray)]
        assert not results[-1].done() and all(result.shape is not None and result.dtype for result in results[:32])
    stall.release()
    for result, expected in zip(results, [theirs.normal(np.ones(4)), *draw_all(theirs, np.array)], strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("shape, axis", [((9,), 0), ((5, 3), 0), ((3, 5), 1), ((0, 3), 1)])
def test_shuffle_writes_to_the_handle_and_its_views(any_mode, shape, axis):
    expected = np.arange(np.prod(shape)).reshape(shape)
    x, ours, theirs = ae.asarray(expected), anp.random.default_rng(1), np.random.default_rng(1)
    view = x[::-1]
    assert ours.shuffle(x, axis) is theirs.shuffle(expected, axis) is None
    assert_same_bits(view, expected[::-1])
    assert ours.permuted(x, axis=axis, out=x) is x
    assert_same_bits(x, theirs.permuted(expected, axis=axis))
    cards, their_cards = list("abcdef"), list("abcdef")
    ours.shuffle(cards), theirs.shuffle(their_cards)
    assert cards == their_cards


def test_a_draw_is_never_dropped_or_cancelled(executor, stall):
    ours, theirs = anp.random.default_rng(3), np.random.default_rng(3)
    ours.normal(stall())
    assert ours.random(5).cancel()
    with pytest.raises(KeyError), ae.group():
        ours.random(6)
        raise KeyError
    last = ours.random(2)
    stall.release()
    theirs.normal(np.ones(4)), theirs.random(5), theirs.random(6)
    assert_same_bits(last, theirs.random(2))


def test_a_draw_whose_input_failed_consumes_nothing(executor, stall):
    rng = anp.random.default_rng(3)
    failing = np.linalg.inv(stall(np.zeros((2, 2))))
    before, after = rng.normal(failing), rng.random(2)
    stall.release()
    ae.sync.drain()
    for draw in (before, rng.normal(failing)):
        with pytest.raises(np.linalg.LinAlgError):
            draw.resolve()
    with pytest.raises(ValueError, match="scale"):
        rng.normal(0, ae.asarray([-1.0])).resolve()
    with pytest.raises(ValueError, match="scale"):
        rng.normal(0, -1, LARGE)
    assert_same_bits(np.append(after, rng.random(2)), np.random.default_rng(3).random(4))


@pytest.mark.filterwarnings("error")
def test_traced_code_draws_anew_in_call_order(any_mode):
    ours, theirs = anp.random.default_rng(5), np.random.default_rng(5)

    def noisy(x, rng):
        return x + rng.normal(size=x.shape) * rng.random()

    traced = ae.function(noisy)
    for _ in range(3):
        results = traced(np.ones(3), ours), ours.random(2)
        assert_same_bits(results[0], noisy(np.ones(3), theirs))
        assert_same_bits(results[1], theirs.random(2))
    _, total = ae.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + ours.random(2)), (0, np.zeros(2)))
    assert_same_bits(total, sum(theirs.random((3, 2))))


def test_a_generator_made_in_traced_code_starts_as_it_would_at_each_call(any_mode):
    sample = ae.function(lambda seed: anp.random.default_rng(seed).random(2))
    for _ in range(2):
        assert_same_bits(sample(4), np.random.default_rng(4).random(2))
    assert sample(None).tolist() != sample(None).tolist()


def test_one_generator_serves_executors_in_turn(make_executor):
    rng, results = anp.random.default_rng(2), []
    for devices in ([Cpu(1)], [Cpu(1), Emulated()]):
        with make_executor(devices, execution="queued", policy="explicit"):
            results.append(rng.random(LARGE).resolve())
    assert_same_bits(np.array(results), np.random.default_rng(2).random((2, LARGE)))


def test_copies_and_other_holders_see_the_draws_so_far(use_executor):
    use_executor(execution="queued")
    expected = np.random.default_rng(2).random(2 * LARGE + 1)
    rng = anp.random.Generator(anp.random.PCG64(2))
    rng.random(2 * LARGE)
    assert copy.deepcopy(rng).random().item() == pickle.loads(pickle.dumps(rng)).random().item() == expected[-1]
    theirs = np.random.default_rng(2)
    anp.random.default_rng(theirs).random(2 * LARGE)
    assert theirs.random() == expected[-1]


def test_the_legacy_functions_use_the_global_state_at_the_call(executor):
    def program(module):
        module.random.seed(0)
        deck = module.arange(12).reshape(6, 2)
        module.random.shuffle(deck)
        return deck, module.random.rand(2, 2), module.random.normal(deck), module.random.permutation(deck[:, 0])

    for result, expected in zip(program(anp), program(np), strict=True):
        assert type(result) is ae.Handle
        assert_same_bits(result, expected)


def test_an_except_around_a_draw_catches_a_parameter_that_numpy_refuses(any_mode):
    try:
        drawn = anp.random.default_rng(0).choice(2, p=anp.array([0.5, 0.7]))
    except ValueError:
        drawn = None
    assert drawn is None
