"""SciPy, with SCIPY_ARRAY_API=1, gives on handles what it gives on arrays."""

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, ndimage, signal, special, stats
from scipy.cluster import hierarchy, vq
from scipy.spatial import distance
from scipy.spatial.transform import Rotation
from sklearn.datasets import load_iris

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.ecosystem import compare

IRIS = load_iris().data
TIMES = np.linspace(0, 1, 256)
WAVE = np.sin(40 * TIMES) + TIMES + np.random.default_rng(0).normal(0, 0.1, 256)
TAPS = signal.firwin(7, 0.3)
SECTIONS = signal.butter(4, 0.2, output="sos")
A, B = IRIS[:50, 0], IRIS[50:100, 0]


def pair(result):
    return result.statistic, result.pvalue


# Each gives handles, which shows that SciPy took its Array API path.
ON_HANDLES = {
    "signal.oaconvolve": (signal.oaconvolve, WAVE, TAPS),
    "signal.fftconvolve": (signal.fftconvolve, WAVE, TAPS),
    "signal.convolve": (signal.convolve, WAVE, TAPS),
    "signal.correlate": (signal.correlate, WAVE, TAPS),
    "signal.sosfilt": (signal.sosfilt, SECTIONS, WAVE),
    "signal.sosfiltfilt": (signal.sosfiltfilt, SECTIONS, WAVE),
    "signal.lfilter": (lambda b, x: signal.lfilter(b, 1.0, x), TAPS, WAVE),
    "signal.detrend": (signal.detrend, WAVE),
    "signal.hilbert": (signal.hilbert, WAVE),
    "signal.resample": (lambda x: signal.resample(x, 100), WAVE),
    "signal.savgol_filter": (lambda x: signal.savgol_filter(x, 9, 2), WAVE),
    "stats.zscore": (stats.zscore, IRIS),
    "stats.skew": (stats.skew, IRIS),
    "stats.kurtosis": (stats.kurtosis, IRIS),
    "stats.gmean": (stats.gmean, IRIS),
    "stats.entropy": (stats.entropy, IRIS),
    "stats.sem": (stats.sem, IRIS),
    "stats.rankdata": (stats.rankdata, A),
    "stats.trim_mean": (lambda x: stats.trim_mean(x, 0.1), IRIS),
    "stats.quantile": (lambda x: stats.quantile(x, 0.3), IRIS),
    "stats.ttest_ind": (lambda a, b: pair(stats.ttest_ind(a, b)), A, B),
    "stats.pearsonr": (lambda a, b: pair(stats.pearsonr(a, b)), A, B),
    "stats.f_oneway": (lambda a, b: pair(stats.f_oneway(a, b)), A, B),
    "stats.mannwhitneyu": (lambda a, b: pair(stats.mannwhitneyu(a, b)), A, B),
    "stats.normaltest": (lambda x: pair(stats.normaltest(x)), IRIS),
    "special.softmax": (lambda x: special.softmax(x, axis=1), IRIS),
    "special.logsumexp": (lambda x: special.logsumexp(x, axis=1), IRIS),
    "special.erf": (special.erf, WAVE),
    "special.gammaln": (special.gammaln, IRIS),
    "special.xlogy": (special.xlogy, A, B),
    "fft.rfft": (fft.rfft, WAVE),
    "fft.ifftn": (fft.ifftn, IRIS),
    "fft.dct": (fft.dct, WAVE),
    "fft.fftshift": (fft.fftshift, WAVE),
    "cluster.whiten": (vq.whiten, IRIS),
    "cluster.vq": (vq.vq, IRIS, IRIS[::50]),
    "cluster.kmeans2": (lambda x, start: vq.kmeans2(x, start, minit="matrix"), IRIS, IRIS[::50]),
    "cluster.linkage": (lambda x: hierarchy.linkage(x, "ward"), IRIS[::5]),
    "integrate.trapezoid": (integrate.trapezoid, WAVE, TIMES),
    "integrate.cumulative_simpson": (lambda y, x: integrate.cumulative_simpson(y, x=x), WAVE, TIMES),
    "integrate.tanhsinh": (lambda a, b: integrate.tanhsinh(lambda x: x**2, a, b).integral, A[:3], B[:3]),
    "interpolate.CubicSpline": (lambda x, y: interpolate.CubicSpline(x, y)(x[1:] - 0.001), TIMES, WAVE),
    "interpolate.make_interp_spline": (lambda x, y: interpolate.make_interp_spline(x, y)(x / 2), TIMES, WAVE),
    "interpolate.RBFInterpolator": (lambda x, y: interpolate.RBFInterpolator(x, y)(x + 0.1), IRIS[::10], A[:15]),
    "ndimage.gaussian_filter": (lambda x: ndimage.gaussian_filter(x, 1.0), IRIS),
    "spatial.Rotation": (lambda q: Rotation.from_quat(q).as_matrix(), IRIS[:5]),
}

# These convert their input, and so wait.
ON_ARRAYS = {
    "signal.welch": (signal.welch, WAVE),
    "signal.find_peaks": (lambda x: signal.find_peaks(x)[0], WAVE),
    "stats.norm.cdf": (stats.norm.cdf, WAVE),
    "interpolate.interp1d": (lambda x, y: interpolate.interp1d(x, y)(x / 2), TIMES, WAVE),
    "integrate.simpson": (lambda y, x: integrate.simpson(y, x=x), WAVE, TIMES),
    "linalg.expm": (linalg.expm, IRIS[:4]),
    "spatial.cdist": (distance.cdist, IRIS, IRIS[:5]),
}


@pytest.fixture(autouse=True, params=["auto", "queued"])
def mode(request, use_executor):
    use_executor(execution=request.param)


@pytest.mark.parametrize("name", ON_HANDLES)
def test_a_function_that_knows_the_array_api(name):
    result = compare(*ON_HANDLES[name])
    assert isinstance(result[0] if isinstance(result, tuple) else result, ae.Handle)


@pytest.mark.parametrize("name", ON_ARRAYS)
def test_a_function_that_converts_its_input(name):
    compare(*ON_ARRAYS[name])


def test_compiled_ufuncs_do_not_wait(stall):
    def calls(x):
        return [special.dawsn(x), *special.sici(x), special.agm.reduce(x), special.agm(2, x)]

    x = stall(A)
    with ae.no_blocking():
        results = calls(x)
    stall.release()
    for result, array in zip(results, calls(A), strict=True):
        assert_same_bits(result, array)
