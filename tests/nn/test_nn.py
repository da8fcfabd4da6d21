"""`anfir.nn`: values worked out from the definitions, then compiled against plain."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython

import anfir
from anfir import nn

IMAGE = np.arange(12.0).reshape(1, 1, 3, 4)
KERNELS, TABLE = normal(4, 2, 3, 2, seed=1), normal(5, 6, seed=2)
LAYERS = {
    "activations": lambda x: nn.relu(x) + nn.silu(x) + nn.gelu(x) + nn.gelu(x, "tanh"),
    "softmax": lambda x: nn.softmax(x, 1) + nn.log_softmax(x),
    "norms": lambda x: nn.layer_norm(x, (5, 6), TABLE, TABLE) + nn.rms_norm(x, 6),
    "conv2d": lambda x: nn.conv2d(x, KERNELS, TABLE[0, :4], (2, 1), 1, (1, 2), groups=2),
    "conv1d": lambda x: nn.conv1d(x[0, :2, 0], KERNELS[:, :, 0], padding="same"),
    "max_pool2d": lambda x: nn.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "avg_pool2d": lambda x: nn.avg_pool2d(x, 3, 2, 1, True, False),
    "embedding": lambda x: nn.embedding(np.array([[4, 0], [4, 1]]), x[0, 0]),
    "attention": lambda x: nn.scaled_dot_product_attention(x, x, x, is_causal=True),
    "interpolate": lambda x: nn.interpolate(x, scale_factor=1.7, mode="bilinear"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_compiled_value_and_gradient(name, backend):
    layer, x = LAYERS[name], normal(2, 4, 5, 6)
    same_as_cpython(layer, x, backend=backend, rtol=1e-11)
    gradient_agrees(lambda x: np.sum(np.sin(layer(x))), x, backend=backend)


@pytest.mark.parametrize("name", LAYERS)
def test_float32_is_kept(name):
    assert LAYERS[name](normal(2, 4, 5, 6).astype(np.float32)).dtype == np.float32


def test_convolution_does_not_flip_and_pads_same_at_the_end():
    result = nn.conv1d(np.array([[1.0, 2, 3]]), np.array([[[1.0, 10]]]), padding="same")
    assert result.tolist() == [[21, 32, 3]]


def test_padding_never_wins_and_the_first_maximum_does():
    best, found = nn.max_pool2d(-np.ones((1, 2, 2)), 2, 1, 1, return_indices=True)
    assert (best == -1).all()
    assert found.tolist() == [[[0, 0, 1], [0, 0, 1], [2, 2, 3]]]


def test_average_counts_padding_but_not_overhang():
    assert nn.avg_pool2d(IMAGE, 2, ceil_mode=True).tolist() == [[[[2.5, 4.5], [8.5, 10.5]]]]
    assert nn.avg_pool2d(IMAGE, 2, padding=1)[0, 0, 0].tolist() == [0, 0.75, 0.75]


def test_resizing():
    assert nn.interpolate(IMAGE, (1, 6))[0, 0, 0].tolist() == [0, 0, 1, 2, 2, 3]
    assert nn.interpolate(IMAGE, (1, 2), mode="bilinear")[0, 0, 0].tolist() == [4.5, 6.5]
    aligned = nn.interpolate(IMAGE, (2, 3), mode="bilinear", align_corners=True)
    assert aligned[0, 0].tolist() == [[0, 1.5, 3], [8, 9.5, 11]]


def test_fully_masked_row_gives_zeros():
    mask = np.array([[True, False], [False, False]])
    result = nn.scaled_dot_product_attention(np.eye(2), np.eye(2), np.array([[3.0], [5]]), mask)
    assert result.tolist() == [[3], [0]]


def test_embedding_adds_repeats_and_skips_padding(backend):
    def total(table, indices):
        return nn.embedding(indices, table, padding_idx=1).sum()

    gradient = anfir.compile(anfir.grad(total), backend=backend)
    assert gradient(np.ones((3, 1)), np.array([0, 1, 0])).tolist() == [[2], [0], [0]]
    with pytest.raises(IndexError):
        gradient(np.ones((3, 1)), np.array([0, -1, 0]))


def test_sigmoid_does_not_overflow():
    with np.errstate(over="raise"):
        assert nn.sigmoid(np.array([-1e4, 0, 1e4])).tolist() == [0, 0.5, 1]


def looped_conv2d(x, w, stride, padding, dilation, groups):
    (filters, depth, height, width), (down, across) = w.shape, dilation
    x = np.pad(x, [(0, 0), (0, 0), (padding[0],) * 2, (padding[1],) * 2])
    tops = range(0, x.shape[2] - down * (height - 1), stride[0])
    lefts = range(0, x.shape[3] - across * (width - 1), stride[1])
    result = np.zeros((len(x), filters, len(tops), len(lefts)))
    for n, f, i, j in np.ndindex(result.shape):
        first = f // (filters // groups) * depth
        window = x[n, first : first + depth, tops[i] :: down, lefts[j] :: across]
        result[n, f, i, j] = np.sum(window[:, :height, :width] * w[f])
    return result


@pytest.mark.parametrize(
    "options",
    [((1, 1), (0, 0), (1, 1), 1), ((2, 3), (2, 1), (1, 2), 2), ((1, 2), (1, 0), (2, 1), 4)],
)
@pytest.mark.parametrize("count", [0, 2])
def test_conv2d_against_loops(options, count):
    x = normal(count, 2 * options[-1], 5, 6)
    expected = looped_conv2d(x, KERNELS, *options)
    np.testing.assert_allclose(nn.conv2d(x, KERNELS, None, *options), expected, strict=True)


def test_a_window_of_padding_alone():
    best, found = nn.max_pool2d(np.ones((1, 1, 3)), 2, 1, (1, 0), 2, return_indices=True)
    assert (best.tolist(), found.tolist()) == ([[[-np.inf]]], [[[-1]]])


def test_nearest_does_not_round_below_a_whole_position():
    row = nn.interpolate(np.arange(2.0).reshape(1, 1, 1, 2), (1, 98))
    assert row.ravel().tolist() == [0] * 49 + [1] * 49


EMPTY = {
    "softmax": (lambda x: nn.softmax(x) + nn.log_softmax(x), (2, 0), (2, 0)),
    "layer_norm": (lambda x: nn.layer_norm(x, (2, 3)), (0, 2, 3), (0, 2, 3)),
    "attention": (lambda x: nn.scaled_dot_product_attention(TABLE, x, x), (0, 6), (5, 6)),
    "interpolate": (lambda x: nn.interpolate(x, 3, mode="bilinear"), (0, 2, 4, 4), (0, 2, 3, 3)),
}


@pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
@pytest.mark.parametrize("name", EMPTY)
def test_empty_axes(name, jit):
    layer, given, expected = EMPTY[name]
    for run in layer, jit(layer):
        np.testing.assert_array_equal(run(np.ones(given)), np.zeros(expected), strict=True)


WRONG = {
    "one element for each filter": lambda x: nn.conv2d(x, x, np.ones((1, 1))),
    "one spatial axis": lambda x: nn.conv1d(x[0], x[0], stride=(1, 2)),
    "is empty": lambda x: nn.avg_pool2d(x[:, :, :0], 2, padding=1),
    "shape normalized_shape": lambda x: nn.layer_norm(x, (3, 4), np.ones(4)),
    "must be a matrix": lambda x: nn.embedding(np.array([0]), x),
    "shape of the scores": lambda x: nn.scaled_dot_product_attention(
        x, x, x, np.ones((2, 1, 3, 3))
    ),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_shape_is_not_broadcast(message, jit):
    for run in WRONG[message], jit(WRONG[message]):
        with pytest.raises(ValueError, match=message):
            run(IMAGE)


def test_a_mask_of_ints_is_not_added():
    with pytest.raises(TypeError, match="bools or floats"):
        nn.scaled_dot_product_attention(TABLE, TABLE, TABLE, np.tri(5, dtype=int))
