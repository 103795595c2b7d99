"""scikit-learn, with array_api_dispatch, gives on handles what it gives on arrays."""

import numpy as np
import pytest
import sklearn
from sklearn import datasets, metrics, preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import asyncexec as ae
from asyncexec._array import inline
from asyncexec._devices import buffers
from tests.support.ecosystem import assert_matches, compare

WINE, GRAPES = datasets.load_wine(return_X_y=True)
SCALED = preprocessing.scale(WINE)
DIABETES, PROGRESS = datasets.load_diabetes(return_X_y=True)
GUESSES = np.roll(GRAPES, 9)
FORECAST = np.roll(PROGRESS, 1)


@pytest.fixture(autouse=True, params=["auto", "queued"])
def dispatch(request, use_executor):
    use_executor(execution=request.param)
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.mark.parametrize(
    "transformer",
    [
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.StandardScaler(),
        preprocessing.Normalizer(),
        preprocessing.Binarizer(threshold=3),
        preprocessing.PolynomialFeatures(),
        PCA(3, svd_solver="full"),
        PCA(3, svd_solver="covariance_eigh"),
        PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
        LinearDiscriminantAnalysis(),
    ],
    ids=repr,
)
def test_a_transformer(transformer):
    result = compare(lambda x, y: sklearn.clone(transformer).fit(x, y).transform(x), WINE, GRAPES, atol=1e-7)
    assert isinstance(result, ae.Handle)


@pytest.mark.parametrize(
    ("estimator", "x", "y"),
    [
        (Ridge(solver="svd"), DIABETES, PROGRESS),
        (RidgeCV(), DIABETES, PROGRESS),
        (RidgeClassifier(solver="svd"), WINE, GRAPES),
        (LogisticRegression(), SCALED, GRAPES),
        (GaussianNB(), WINE, GRAPES),
        (make_pipeline(preprocessing.StandardScaler(), PCA(4, svd_solver="full"), GaussianNB()), WINE, GRAPES),
    ],
    ids=lambda item: "" if isinstance(item, np.ndarray) else type(item).__name__,
)
def test_a_predictor(estimator, x, y):
    assert isinstance(compare(lambda x, y: sklearn.clone(estimator).fit(x, y).predict(x), x, y), ae.Handle)


def test_without_dispatch_an_estimator_converts_its_input():
    with sklearn.config_context(array_api_dispatch=False):
        compare(lambda x, y: RandomForestClassifier(3, random_state=0).fit(x, y).predict_proba(x), WINE, GRAPES)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_gaussian_mixture_regularises_through_a_view(covariance_type):
    def fit(x):
        options = {"covariance_type": covariance_type, "init_params": "random", "random_state": 0}
        mixture = GaussianMixture(3, reg_covar=0.1, **options).fit(x)
        return mixture.covariances_, mixture.means_, mixture.predict(x)

    assert isinstance(compare(fit, WINE, rtol=1e-6)[0], ae.Handle)


def test_scaling_without_a_copy_changes_the_handle_and_not_its_source():
    source = WINE.copy()
    x = ae.asarray(source)
    preprocessing.MinMaxScaler(copy=False).fit_transform(x)
    assert_matches(x, preprocessing.MinMaxScaler().fit_transform(WINE))
    np.testing.assert_array_equal(source, WINE)


@pytest.mark.parametrize(
    ("metric", "arrays"),
    [
        (metrics.accuracy_score, (GRAPES, GUESSES)),
        (metrics.confusion_matrix, (GRAPES, GUESSES)),
        (lambda *labels: metrics.f1_score(*labels, average=None), (GRAPES, GUESSES)),
        (metrics.log_loss, (GRAPES, WINE[:, :3] / WINE[:, :3].sum(axis=1, keepdims=True))),
        (metrics.roc_curve, (GRAPES == 0, WINE[:, 0])),
        (metrics.r2_score, (PROGRESS, FORECAST)),
        (metrics.mean_squared_error, (PROGRESS, FORECAST)),
        (metrics.median_absolute_error, (PROGRESS, FORECAST)),
        (metrics.mean_poisson_deviance, (PROGRESS, FORECAST)),
        (pairwise.cosine_similarity, (WINE,)),
        (pairwise.rbf_kernel, (SCALED,)),
        (pairwise.euclidean_distances, (SCALED,)),
        (pairwise.euclidean_distances, (SCALED.astype("f4"), SCALED[:9].astype("f4") + 1)),
        (lambda x, y: train_test_split(x, y, random_state=0), (WINE, GRAPES)),
        (lambda x, y: cross_val_score(Ridge(solver="svd"), x, y, cv=3), (DIABETES, PROGRESS)),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_a_metric_or_split(metric, arrays):
    compare(metric, *arrays)


def test_euclidean_distances_fills_its_diagonal_in_place(monkeypatch):
    copied, copy = [], buffers.copy_with_strides
    for module in (buffers, inline):
        monkeypatch.setattr(module, "copy_with_strides", lambda data: copied.append(data.nbytes) or copy(data))
    result = compare(pairwise.euclidean_distances, datasets.load_digits().data[:1500])
    assert sum(copied) <= result.nbytes
