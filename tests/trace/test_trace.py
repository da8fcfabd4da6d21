"""`anfir.trace.Func`."""

import numpy as np
import pytest
from checks import normal

import anfir
from anfir import ir, nn
from anfir.trace import Func, TraceContext

X = np.abs(normal(2, 3, 4, 4)).astype(np.float32)
W = normal(5, 3, 2, 2, seed=1).astype(np.float32)
ROW = W.ravel()[:4]
EMITS = {
    "unary": (lambda f, x: f.emit_unary("gelu", x), nn.gelu(X, "tanh")),
    "clamp": (lambda f, x: f.emit_unary_scalar("clamp", x, 0.2, 0.9), np.clip(X, 0.2, 0.9)),
    "power": (lambda f, x: f.emit_unary_scalar("pow", x, 3), X**3),
    "binary": (lambda f, x: f.emit_binary("div", ROW, x), ROW / X),
    "ternary": (lambda f, x: f.emit_ternary("where", x > 1, x, 0), np.where(X > 1, X, 0)),
    "matmul": (lambda f, x: f.emit_matmul(x, ROW), X @ ROW),
    "transpose": (lambda f, x: f.emit_transpose(x[0, 1]), X[0, 1].T),
    "permute": (lambda f, x: f.emit_permute(x, [2, 0, 3, 1]), X.transpose(2, 0, 3, 1)),
    "reshape": (lambda f, x: f.emit_reshape(x, (6, -1)), X.reshape(6, 16)),
    "fill": (lambda f, x: f.emit_fill((2, 1), 3), np.full((2, 1), 3, np.float32)),
    "concat": (lambda f, x: f.emit_concat([x, X], 1), np.concatenate([X, X], 1)),
    "slice": (lambda f, x: f.emit_slice(x, -2, 1, 3), X[:, :, 1:3]),
    "reduce": (lambda f, x: f.emit_reduce("mean", x, 1, True), X.mean(1, keepdims=True)),
    "argmax": (lambda f, x: f.emit_argmax(x, 2), X.argmax(2)),
    "cast": (lambda f, x: f.emit_cast(x, np.int32), X.astype(np.int32)),
    "softmax": (lambda f, x: f.emit_softmax(x, 1, log=True), nn.log_softmax(X, 1)),
    "layer_norm": (lambda f, x: f.emit_layer_norm(x, ROW, ROW), nn.layer_norm(X, 4, ROW, ROW)),
    "rms_norm": (lambda f, x: f.emit_rms_norm(x), nn.rms_norm(X, 4)),
    "conv1d": (lambda f, x: f.emit_conv1d(x[..., 0], W[..., 0]), nn.conv1d(X[..., 0], W[..., 0])),
    "conv2d": (lambda f, x: f.emit_conv2d(x, W, None, 2, 1), nn.conv2d(X, W, None, 2, 1)),
    "max_pool": (lambda f, x: f.emit_pool("max", x, 2, 2), nn.max_pool2d(X, 2)),
    "avg_pool": (
        lambda f, x: f.emit_pool("avg", x, 3, 2, 1),
        nn.avg_pool2d(X, 3, 2, 1, False, False),
    ),
    "embedding": (lambda f, x: f.emit_embedding(x[0, 0], np.array([3, 0])), X[0, 0, [3, 0]]),
    "sdpa": (lambda f, x: f.emit_sdpa(x, x, x), nn.scaled_dot_product_attention(X, X, X)),
    "resize": (lambda f, x: f.emit_resize2d(x, 3, 5), nn.interpolate(X, (3, 5))),
}


def dense():
    with Func() as f:
        x = f.input(2, 3, dtype=np.float64)
        f.output = nn.relu(x @ np.ones((3, 2)) - 4.0).T.sum(axis=0)[x.shape[0] - 1]
    return f


@pytest.mark.parametrize("name", EMITS)
def test_each_emit(name, backend):
    emit, expected = EMITS[name]
    with Func() as f:
        f.output = emit(f, f.input(*X.shape))
    assert (f.output.shape, f.output.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(f.compile(backend)(X), expected, rtol=1e-4, atol=1e-5, strict=True)


def test_value_gradient_and_use_inside_compiled_code(backend):
    traced, x = dense().compile(backend), np.arange(6.0).reshape(2, 3)
    value, gradient = anfir.value_and_grad(traced)(x)
    assert (value, gradient.tolist()) == (16.0, [[0, 0, 0], [2, 2, 2]])
    assert anfir.compile(lambda x: traced(x) + 1, backend=backend)(x) == 17.0


@pytest.mark.parametrize(
    "args", [(), (np.ones((2, 3)),) * 2, (np.ones((3, 2)),), (np.ones((2, 3), int),), (1.0,)]
)
def test_wrong_arguments(args, backend):
    with pytest.raises(TypeError):
        dense().compile(backend)(*args)


def test_every_stage_dumps_and_leads_to_the_recording_line():
    for graph in dense().compile().stages(np.ones((2, 3))).values():
        assert {node.debug_info.source_location.file for node in ir.statements(graph)} == {__file__}
        assert ir.structural_equal(ir.parse_ir(ir.dump_ir(graph)), graph)


def test_constants_are_copied(backend):
    weights = np.ones(2, np.float32)
    with Func() as f:
        x = f.input(2)
        f.output = x * weights, x
    weights[:] = 5
    assert f.compile(backend)(weights)[0].tolist() == [5, 5]


def test_traces_nest_and_end():
    owner = TraceContext()
    with Func(owner) as outer:
        x = outer.input(2)
        with pytest.raises(ValueError, match="another trace"), Func(owner) as inner:
            assert owner.active is inner
            inner.ensure_node(x)
        assert (owner.active, inner.is_tracing, outer.placeholder_count) == (outer, False, 1)
    with pytest.raises(RuntimeError, match="ended"):
        x + 1
    with pytest.raises(ValueError, match="no output"):
        outer.compile()


def test_mistakes_show_at_once():
    with Func() as f:
        x = f.input(2, 3)
        for wrong in (lambda: x @ x, lambda: f.emit_slice(x, 0, 1, 3), lambda: f.emit_unary("", x)):
            with pytest.raises(ValueError):
                wrong()
        for needs_data in (bool, np.asarray, float):
            with pytest.raises(TypeError, match="no data"):
                needs_data(x)


def test_a_shape_that_depends_on_the_data_is_checked(backend):
    with Func() as f:
        x = f.input(3)
        kept = x[x > 0]
        f.output = kept.sum() / len(kept)
    mean = f.compile(backend)
    assert mean(np.float32([1, 2, 3])) == 2
    with pytest.raises(ValueError, match="depends on the data"):
        mean(np.float32([1, -2, 3]))


MISMATCHES = {
    "binary": lambda f, x: f.emit_binary("add", x, np.ones(3)),
    "transpose": lambda f, x: f.emit_transpose(x),
    "reduce": lambda f, x: f.emit_reduce("sum", x, 4),
    "softmax": lambda f, x: f.emit_softmax(x, 4),
    "scale": lambda f, x: f.emit_layer_norm(x, np.ones(1)),
    "bias": lambda f, x: f.emit_layer_norm(x, None, np.ones((4, 4))),
    "norm_of_a_scalar": lambda f, x: f.emit_rms_norm(2.0),
    "conv1d": lambda f, x: f.emit_conv1d(x[0, 0, 0], ROW),
    "conv2d": lambda f, x: f.emit_conv2d(x, 1.0),
    "conv2d_bias": lambda f, x: f.emit_conv2d(x, W, np.ones((5, 1))),
    "pool": lambda f, x: f.emit_pool("max", 1.0, 2, 2),
    "embedding": lambda f, x: f.emit_embedding(ROW, np.array([0])),
    "sdpa": lambda f, x: f.emit_sdpa(ROW, ROW, ROW),
    "sdpa_mask": lambda f, x: f.emit_sdpa(x[0, 0], x[0, 0], x[0, 0], x),
    "resize": lambda f, x: f.emit_resize2d(1.0, 2, 2),
}


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_mismatch_is_a_value_error(name):
    with Func() as f, pytest.raises(ValueError):
        MISMATCHES[name](f, f.input(*X.shape))


def test_extents_are_plain_ints():
    with Func() as f:
        x = f.input(2, 3)
        extents = x.size, np.size(x, 1), np.ndim(x), *np.shape(x.T)
    assert extents == (6, 3, 2, 3, 2) and set(map(type, extents)) == {int}


def test_a_computed_index_is_checked_only_when_it_runs(backend):
    with Func() as f:
        f.output = f.emit_embedding(np.eye(2), f.input(1, dtype=np.int64) - 1)
        with pytest.raises(IndexError):
            f.emit_embedding(np.eye(2), np.array([2]))
    lookup = f.compile(backend)
    assert lookup(np.array([2])).tolist() == [[0, 1]]
    with pytest.raises(IndexError):
        lookup(np.array([0]))


def test_a_key_can_be_an_input(backend):
    def draw(key):
        return anfir.random.uniform(anfir.random.split(key)[1], (3,))

    with Func() as f:
        f.output = draw(f.input(2, dtype=np.uint32))
    key = anfir.random.key(7)
    assert f.compile(backend)(key).tolist() == draw(key).tolist()


def test_named_tuples_and_dicts_hold_tensors(backend):
    with Func() as f:
        found = np.linalg.slogdet(f.input(2, 2))
        f.output = {"whole": found, "sign": found.sign}
    result = f.compile(backend)(np.float32([[0, 1], [1, 0]]))
    assert (result["whole"].logabsdet, result["sign"]) == (0, -1)
