"""`logging` and `warnings`."""

import logging
import warnings

import pytest

import anfir


def test_logs_and_warnings_happen_once_under_a_gradient(caplog):
    log = logging.getLogger("model")

    def f(x):
        log.info("at %.1f", x)
        log.debug("unseen")
        logging.getLogger("model").error("worse")
        logging.warning("root")
        warnings.warn(f"large: {x}", RuntimeWarning)
        return x * x

    with caplog.at_level(logging.INFO), pytest.warns(RuntimeWarning, match="large: 3.0"):
        assert anfir.grad(f)(3.0) == 6.0
    assert caplog.messages == ["at 3.0", "worse", "root"]
