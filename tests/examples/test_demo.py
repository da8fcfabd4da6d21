import re

import pytest
from checks import ROOT, run_python


def test_demo_recovers_the_parameters():
    printed = run_python(ROOT / "examples" / "demo.py", "--days", 20_000)
    rows = re.findall(r"^(\w+) +[\d.]+ +([\d.]+) +(-?[\d.]+)$", printed, re.MULTILINE)
    table = {name: (float(true), float(fitted)) for name, true, fitted in rows}
    true_loss, fitted_loss = table.pop("loss")
    assert fitted_loss <= true_loss
    assert list(table) == ["mu", "omega", "alpha", "gamma", "beta"]
    for name, (true, fitted) in table.items():
        assert fitted == pytest.approx(true, abs=0.02), name
    ours, plain = re.search(r"([\d.]+) by anfir, ([\d.]+) by plain NumPy", printed).groups()
    assert float(ours) == pytest.approx(float(plain), abs=1e-10)
    assert "simulated" in printed
    assert len(re.findall(r"^anfir, value.* ms +\d+x", printed, re.MULTILINE)) == 2
