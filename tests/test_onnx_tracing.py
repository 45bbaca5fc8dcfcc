import numpy as np
import onnx as official
import pytest

from autoflow import onnx
from autoflow.onnx import writer

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(4, 3))
KNOTS = [np.array([-1.0, 0, 0.5, 1, 2]), np.empty(0), np.array([0.0]), np.linspace(-2, 2, 41)]

FUNCTIONS = {
    "arithmetic": lambda x: (2 - x) * x / 3 + x**2 - abs(x) ** 1.5 + np.sign(x),
    "single precision": lambda x: np.tanh(x.astype(np.float32) @ WEIGHTS.astype(np.float32)) * 2,
    "quick forms": lambda x: np.maximum(y := x.astype(np.float32), 0) + np.nan_to_num(y, nan=2),
    "filled": lambda x: np.nan_to_num(x.astype(np.float32), nan=2),
    "curves": lambda x: np.log1p(np.exp(x)) + np.cos(x) * np.hypot(1, x) + np.expm1(np.sin(x)),
    "whole numbers": lambda x: np.nan_to_num(x * 9).astype(int) // 4 % 3,
    "floors": lambda x: x // 0.25 + x % 0.25 + np.round(x),
    "inexact floors": lambda x: np.hstack([x // 0.1, x % 0.1, x // -0.1, x % -0.1, 1 // (x + 9)]),
    "logic": lambda x: np.where((x > 0) & ~(x == 1) | np.isnan(x), x != 2, x <= -1),
    "clip keeps missing values": lambda x: np.clip(x, -1, np.arange(4.0)) + np.maximum(0, x),
    "index": lambda x: x[:, [3, 0, 0]][:, None, ::-1] + x[..., 1:3, None] + x[:, -1, None, None],
    "no columns": lambda x: np.hstack([x[:, []] * np.empty(0), x[:, 2:2], x[:, :1]]),
    "join": lambda x: np.column_stack([x[:, 0], np.tile(x, 2), np.repeat(x, 2, axis=1)]),
    "stack": lambda x: np.tensordot(WEIGHTS[0], np.stack([x, np.ones_like(x), x * x]), 1),
    "reshape": lambda x: x.reshape(-1, 2, 2).transpose(0, 2, 1).reshape(x.shape[0], -1),
    "reduce": lambda x: (y := np.nan_to_num(x)).max(axis=1) + y.mean(axis=1) + y.argmin(axis=1),
    "count": lambda x: (x > 0).sum(axis=1) + (x > 1).any(axis=1) + (x > -1).all(axis=1),
    "einsum": lambda x: np.einsum("rn,nc->rc", np.cumsum(x, axis=1), WEIGHTS),
    "take": lambda x: onnx.take(WEIGHTS, (x > 0).astype(int)),
    "ranks": lambda x: np.hstack([onnx.ranks(KNOTS, x), onnx.ranks(KNOTS, x, "right")]),
    "interp": lambda x: np.interp(x, KNOTS[0], [3.0, 1, 4, 1, 5]),
    "isin": lambda x: np.isin(x, [0, 0.5]),
    "ties": lambda x: (2 ** onnx.smallest(np.nan_to_num(x) // 2, 2)[1]).sum(axis=1),
    "per row": lambda x: onnx.per_row(WEIGHTS[0], x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_traced_code_computes_what_numpy_does(name):
    x = np.round(np.random.default_rng(1).normal(size=(50, 4)) * 4) / 4
    x[::7, 0] = x[3] = np.nan
    expected, compiled = FUNCTIONS[name](x), onnx.Compiled(FUNCTIONS[name])
    found = compiled(x)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)
    np.testing.assert_allclose(compiled(x[:1]), expected[:1], rtol=1e-5, atol=1e-6)
    given = onnx.Tensor.input(onnx.Graph(), float, 4)
    traced = FUNCTIONS[name](given)
    assert (traced.dtype, traced.shape) == (found.dtype, (None, *found.shape[1:]))
    file = traced.graph.write({"x": given.value}, {"y": traced.value})
    official.checker.check_model(file, full_check=True)


def test_strings_are_stripped_as_python_strips_them():
    strings = ["", "a", onnx.WHITESPACE, "\xa0\xa0 a\xa0b \t\r\n", " \u200b ", "\n"]
    strings += [f"{space}a{space}b{space}" for space in onnx.WHITESPACE]
    strip = onnx.Compiled(onnx.strip)
    for batch in (strings, strings[:2], strings[5:6], []):
        assert strip(np.array(batch, object)).tolist() == [text.strip() for text in batch]


def test_repeated_work_and_constants_are_written_once_and_unused_ones_never():
    x = onnx.Tensor.input(onnx.Graph(), float, 4)
    np.exp(x + 5)
    y = x @ WEIGHTS + x @ WEIGHTS.copy()
    written = official.load_from_string(x.graph.write({"x": x.value}, {"y": y.value})).graph
    assert [node.op_type for node in written.node] == ["MatMul", "Add", "Identity"]
    assert len(written.initializer) == 1


@pytest.mark.parametrize(
    "value", [0, -3, 2**40, 0.5, "é", [1, -1, 300], [0, 2**21], [0.25, 1.0], ["a", "é" * 200]]
)
def test_attributes_are_written_as_onnx_writes_them(value):
    written = official.AttributeProto.FromString(writer.attribute("a", value))
    assert written == official.helper.make_attribute("a", value)


@pytest.mark.parametrize("function", [len, bool, np.asarray, np.sort, lambda x: np.exp(x, out=x)])
def test_code_that_needs_values_is_refused(function):
    with pytest.raises(TypeError):
        function(onnx.Tensor.input(onnx.Graph(), float, 4))
