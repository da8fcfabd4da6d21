"""The derivatives of `scipy.ndimage`."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_with_fallback
from scipy import ndimage

import anfir
from anfir.ops.resampling import spline_at, spline_filter
from tests.library.scipy.two_parameters import check

MODES = "reflect grid-mirror constant grid-constant nearest mirror grid-wrap wrap".split()


@pytest.mark.parametrize(
    "call",
    [
        "gaussian_filter(image * p, q)",
        "gaussian_filter(image * p, (q, 0), order=(2, 1), mode='constant', cval=p)",
        "gaussian_filter1d(image * p, 4 * q, 0, 3, mode='mirror')",
        "gaussian_laplace(image * p, q, mode='nearest')",
        "gaussian_gradient_magnitude(line * p, q)",
        "convolve(image * p, kernel + q, mode='wrap', origin=(1, -1))",
        "correlate(image * p + 1j * other, kernel + q * 1j, mode='nearest', origin=(-1, 1))",
        "correlate1d(image * p, [1, q, 2, p], 0, origin=1)",
        "uniform_filter(image * p + q, [4, 3], origin=1)",
        "sobel(volume * p + q, 1, mode='constant')",
        "laplace(np.sin(image * p + q))",
        "map_coordinates(image + p * other, points * q)",
        "map_coordinates(image + p * other, points * q, order=1, cval=p)",
        "shift(image + p * other, (p, q), mode='nearest')",
        "zoom(np.sin(q * image + p * other), (1.7, 0.6), order=2, mode='reflect', grid_mode=True)",
        "rotate(image + p * other, 20 * q, mode='mirror')",
        "rotate(volume * p, 20 * q, (2, 0), False, mode='grid-constant', cval=q, order=4)",
        "affine_transform(image, [[p, 0.1], [q, 1]], [q, -1], (5, 9), mode='grid-wrap', order=5)",
        "affine_transform(image, [[p, 0.1, q], [q, 1, 0]], mode='reflect')",
        "affine_transform(image, [1.01 * p, 1.13], q, mode='reflect')",
        "center_of_mass(np.exp(p * image + q * other))",
        "median_filter(image * p + q * other, 3)",
        "maximum_filter(image * p + other, (2, 3), mode='constant', cval=q)",
        "fourier_gaussian(np.fft.rfft2(image * q), p, 8)",
        "fourier_shift(np.fft.fft2(image), (p, q))",
    ],
)
def test_derivatives(load, call):
    check(load, f"ndimage.{call}")


@pytest.mark.parametrize("mode", MODES)
def test_splines_are_scipys_inside_and_outside(mode):
    for order, extent in ((order, extent) for order in range(6) for extent in (1, 2, 5, 60)):
        values, x = normal(extent), np.arange(-3 * extent - 2, 4 * extent + 2, 0.25)
        wanted = ndimage.map_coordinates(values, [x], order=order, mode=mode, prefilter=False)
        found = spline_at.evaluate(values, (order, mode, (0,)), x)
        np.testing.assert_allclose(found, wanted, atol=1e-12)
        matrix = ndimage.spline_filter1d(np.eye(extent), order, 0, mode=mode)
        found = spline_filter.evaluate(np.eye(extent), 0, order, mode, True)
        np.testing.assert_allclose(found, matrix.T, atol=1e-12)


def test_gradients_by_a_whole_image(backend):
    def misfit(image, at):
        blurred = ndimage.gaussian_filter(image, 1.2)
        return np.sum(blurred**3) + np.sum(ndimage.map_coordinates(image, at) ** 2)

    gradient_agrees(misfit, normal(7, 8), 3 + normal(2, 6), backend=backend, wrt=(0, 1))


def test_the_last_point_of_a_line_has_its_slope_from_the_left():
    slope = anfir.grad(lambda x: ndimage.map_coordinates([1.0, 2.0, 5.0], [[x]], order=1)[0])
    assert anfir.compile(slope, backend="numpy")(2.0) == 3


def test_single_precision_stays():
    def loss(image):
        return np.sum(ndimage.shift(ndimage.gaussian_filter(image, 1), 0.3) ** 2)

    image = normal(5, 6).astype(np.float32)
    value, gradient = anfir.compile(anfir.value_and_grad(loss), backend="numpy")(image)
    assert (value.dtype, gradient.dtype) == (np.float32, np.float32)
    assert np.sum(gradient * image) == pytest.approx(2 * loss(image), rel=1e-5)


@pytest.mark.usefixtures("fallback")
def test_what_has_no_twin_still_runs_in_python():
    def loss(p, counts):
        return p * ndimage.gaussian_filter(counts, 1).sum()

    counts = np.arange(12).reshape(3, 4)
    same_with_fallback(loss, 0.5, counts, backend="numpy")
    assert anfir.compile(anfir.grad(loss), backend="numpy")(0.5, counts) == loss(1, counts)
