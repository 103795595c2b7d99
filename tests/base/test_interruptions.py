import signal

import numpy as np
import pytest

from asyncexec._base.interruptions import raise_if_foreign, raise_if_from_handler


def caught(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error.with_traceback(error.__traceback__.tb_next)  # as if the library had caught it


def with_named_arguments(number, frame):
    raise ValueError("too late")


def with_any_arguments(*_):
    raise ValueError("too late")


@pytest.mark.parametrize("check", [raise_if_foreign, raise_if_from_handler])
@pytest.mark.parametrize("handler", [with_named_arguments, with_any_arguments])
def test_a_handlers_error_is_raised_even_if_numpy_has_errors_of_that_type(check, handler):
    before = signal.signal(signal.SIGINT, handler)
    try:
        error = caught(signal.raise_signal, signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    with pytest.raises(ValueError, match="too late"):
        check(error)


@pytest.mark.parametrize("check", [raise_if_foreign, raise_if_from_handler])
def test_numpys_own_errors_pass(check):
    for error in (caught(np.linalg.inv, np.zeros((2, 2))), caught(np.add, np.ones(2), np.ones(3))):
        assert isinstance(error, ValueError) and check(error) is None


def test_an_injected_error_is_known_by_its_type():
    with pytest.raises(TimeoutError):
        raise_if_foreign(TimeoutError())


def test_a_users_own_error_is_no_handlers():
    assert raise_if_from_handler(caught(with_any_arguments, 1, 2)) is None
