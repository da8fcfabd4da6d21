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
