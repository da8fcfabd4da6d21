"""The examples, on small made-up models and data."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from checks import ROOT, normal, same_as_cpython

import anfir


def example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


def tiny(gpt2):
    arrays = {"wte.weight": normal(11, 4), "wpe.weight": normal(9, 4, seed=1)}
    shapes = {"ln_1": (4,), "ln_2": (4,), "attn.c_attn": (4, 12), "attn.c_proj": (4, 4)}
    shapes |= {"mlp.c_fc": (4, 6), "mlp.c_proj": (6, 4)}
    for name, shape in {**{f"h.0.{k}": v for k, v in shapes.items()}, "ln_f": (4,)}.items():
        arrays[f"{name}.weight"] = 0.3 * normal(*shape, seed=len(arrays))
        arrays[f"{name}.bias"] = 0.1 * normal(shape[-1], seed=len(arrays))
    return gpt2.arrange(arrays)


def test_gpt2_generates_and_learns(backend):
    gpt2, tokens = example("gpt2"), np.array([3, 1, 4, 1, 5])
    model = tiny(gpt2)
    same_as_cpython(gpt2.generate, model, tokens, 3, 2, backend=backend, rtol=1e-11)
    before, gradient = anfir.compile(anfir.value_and_grad(gpt2.loss), backend=backend)(
        model, tokens, 2
    )
    gpt2.descend(model, gradient, 0.05)
    assert gpt2.loss(model, tokens, 2) < before


def test_classifier_learns():
    digits, images, labels = example("digits"), normal(40, 1, 8, 8), np.arange(40) % 10
    model = digits.initial(anfir.random.key(0))
    before = digits.loss(model, images, labels)
    digits.train(model, images, labels, 10, rate=0.05)
    assert digits.loss(model, images, labels) < before / 2


def test_simulation_is_fitted_within_its_error_bars(tmp_path):
    pytest.importorskip("matplotlib")
    fitting = example("fit_simulation")
    counts = fitting.observe()
    by_descent, rates, covariance = fitting.fit(counts)
    errors = np.sqrt(np.diag(covariance))
    assert np.all(abs(by_descent - rates) < errors / 10)
    assert np.all(abs(rates - fitting.TRUTH) < 3 * errors) and np.all(errors < rates / 10)
    fitting.plot(counts, rates, covariance, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("fallback")
def test_topology_optimisation_stiffens_the_plate(tmp_path):
    design = example("topology_optimisation")
    density, history = design.optimise(design.Plate(24, 8), steps=15)
    assert history[-1] < history[0] / 2
    assert density.mean() == pytest.approx(design.VOLUME, abs=0.02)
    design.plot(density, history, tmp_path / "topology.png")
    assert (tmp_path / "topology.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("fallback", "unverified")
def test_drug_is_fitted_within_its_error_bars(tmp_path):
    study = example("pharmacokinetics")
    table = study.observe()
    logs, covariance = study.fit(table)
    errors = np.sqrt(np.diag(covariance))
    assert np.all(abs(logs - np.log(study.TRUTH)) < 3 * errors) and np.all(errors < 0.4)
    study.plot(table, logs, covariance, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_fit_on_dask_finds_the_curve():
    pytest.importorskip("dask.distributed")
    fitting = example("fit_on_dask")
    np.testing.assert_allclose(fitting.main(20_000), fitting.TRUTH, rtol=0.02)
