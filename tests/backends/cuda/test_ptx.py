"""The PTX of the kernels, which needs no GPU to be made."""

import re

import numpy as np
import pytest
from checks import normal, run_python

import anfir
from anfir.backends.cuda.devices.ptx import kernel_text, ptx_of


@pytest.fixture
def ptx(device, monkeypatch):
    """Runs a function, and gives the PTX of its kernels."""
    texts, compile_ = [], device.compile
    monkeypatch.setattr(device, "compile", lambda x: texts.append(kernel_text(x)) or compile_(x))

    def ptx(fn, *args):
        anfir.compile(fn, backend="cuda")(*args)
        return [ptx_of(text).decode() for text in texts]

    return ptx


@pytest.mark.parametrize("bits", [32, 64])
def test_arithmetic_is_neither_contracted_nor_approximate(bits, ptx):
    (text,) = ptx(lambda x: np.sqrt(x * x + x) / x, np.ones(1000, f"f{bits // 8}"))
    found = set(re.findall(rf"\b([a-z.]+)\.f{bits}\b", text)) - {"ld.global", "st.global"}
    assert found == {"mul.rn", "add.rn", "sqrt.rn", "div.rn"}  # the driver may fuse any other


def test_a_remainder_is_exact(ptx):
    (text,) = ptx(lambda x: np.fmod(x, 0.3), normal(1000))
    assert "__nv_fmod" in text and "div." not in text


def test_kernels_use_global_memory_and_registers_alone(ptx):
    def f(x, i):
        np.add.at(x, i, np.exp(x).sum(0))
        return x.cumsum(1), x[i]

    texts = "".join(ptx(f, normal(300, 300), np.arange(100)))
    assert set(re.findall(r"\b(?:ld|st)\.(\w+)", texts)) == {"param", "global", "shared"}
    assert not re.search(r"\b(atom|red)\.\S*add", texts) and "__nv_exp" in texts


@pytest.mark.parametrize(
    "setting, words",
    [
        ("sys.modules['cuda'] = None", 'pip install "anfir[cuda]"'),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", 'backend="cuda"'),
    ],
)
def test_no_gpu_is_a_clear_error(setting, words, tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"import os, sys, anfir\n{setting}\n"
        "try: anfir.compile(lambda x: x, backend='cuda')(1.0)\n"
        "except anfir.CompileError as error: print(error)\n"
    )
    assert words in run_python(script, ANFIR_CUDA_EMULATE="0")
