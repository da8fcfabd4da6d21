"""The disk cache saves compilations, and can never change an answer."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import run_python, write_script
from click.testing import CliRunner

import anfir
from anfir.api import lowering
from anfir.cache import disk
from anfir.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch, unverified):
    monkeypatch.setenv("ANFIR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def translations(folder, monkeypatch):
    """The graphs that went to the back end."""
    seen, translate = [], lowering.machine_code
    monkeypatch.setattr(lowering, "machine_code", lambda x: seen.append(x) or translate(x))
    return seen


def energy(x):
    return np.sum(np.cos(x) * x)


X = np.linspace(0, 1, 20)


def test_second_compilation_is_read_from_disk(translations):
    first, second = (anfir.grad(energy)(X) for _ in range(2))
    assert len(translations) == 1
    np.testing.assert_array_equal(first, second)


def test_an_unpickled_function_is_read_from_disk(translations):
    gradient = anfir.grad(energy)
    np.testing.assert_array_equal(gradient(X), pickle.loads(pickle.dumps(gradient))(X))
    assert len(translations) == 1


def test_another_type_is_another_entry(translations):
    assert anfir.compile(energy)(X).dtype == np.float64
    assert anfir.compile(energy)(X.astype(np.float32)).dtype == np.float32
    assert len(translations) == 2


def test_captured_functions_and_constants_are_in_the_key(translations):
    def using(helper, mode):
        return anfir.compile(lambda x: helper(x) * (2 if mode == "double" else 3))

    helpers = [lambda x: x + 0.0, lambda x: x + -0.0, lambda x: x + 1]
    for helper in helpers:
        for mode, factor in ("double", 2), ("triple", 3):
            assert repr(using(helper, mode)(-0.0)) == repr(helper(-0.0) * factor)


def test_stored_program_uses_the_objects_of_its_loader(translations):
    def raising(error):
        def check(x):
            if x < 0:
                raise error(x)
            return x

        return anfir.compile(check)

    for error in (type("Negative", (Exception,), {}) for _ in range(2)):
        with pytest.raises(error) as caught:
            raising(error)(-1.0)
        assert "raise error(x)" in str(caught.traceback[-1])


def test_edited_helper_in_another_file_is_seen(folder, tmp_path):
    source = """
        import anfir, helper
        print(anfir.compile(lambda x: helper.scale(x))(1.0))
        """
    script = write_script(tmp_path, source)
    for factor in 2, 3:
        (tmp_path / "helper.py").write_text(f"def scale(x):\n    return x * {factor}\n")
        assert float(run_python("-B", script)) == factor


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"\xff"])
def test_damage_costs_one_compilation(damage, translations):
    anfir.compile(energy)(X)
    for path, _ in disk.entries():
        path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        assert anfir.compile(energy)(X) == pytest.approx(energy(X))
    assert len(translations) == 2


def test_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert anfir.compile(energy)(X) == pytest.approx(energy(X))
    assert folder.read_text() == "a file"


def test_entries_are_private_and_others_are_passed_over(folder):
    disk.store(key := disk.key_of("a"), b"code")
    ((path, _),) = disk.entries()
    assert [x.stat().st_mode & 0o077 for x in (folder, path.parent, path)] == [0, 0, 0]
    assert disk.load(key) == b"code"
    path.chmod(0o666)
    assert disk.load(key) is None


def test_size_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(disk, "MAX_BYTES", 200_000)
    for k in range(600):
        disk.store(disk.key_of(str(k)), bytes(1000))
    assert 100_000 < sum(size for _, size in disk.entries()) <= 200_000


def test_command_clears_only_entries(folder):
    disk.store(disk.key_of("a"), b"code")
    ((path, _),) = disk.entries()
    (other := path.with_name("notes.txt")).write_text("mine")
    assert str(folder) in CliRunner().invoke(main, ["cache"]).output
    assert CliRunner().invoke(main, ["cache", "--clear"]).exit_code == 0
    assert not path.exists() and other.exists()


SCRIPT = """
    import sys
    import anfir, numpy as np
    from anfir.api import lowering

    if "only from disk" in sys.argv:
        del lowering.machine_code
    print(anfir.grad(lambda x: np.sum(x * x))(np.arange(100.0)).sum())
    """


def test_many_processes_share_one_folder(folder, tmp_path):
    script = write_script(tmp_path, SCRIPT)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run_python, [script] * 5)) == {"9900.0\n"}
    assert run_python(script, "only from disk") == "9900.0\n"


def test_writer_killed_midway(folder, tmp_path):
    script = write_script(tmp_path, SCRIPT)
    dying = "import os, runpy, sys; os.replace = lambda *_: os.kill(os.getpid(), 9); "
    command = [sys.executable, "-B", "-c", dying + "runpy.run_path(sys.argv[1])", script]
    assert subprocess.run(command, env=os.environ).returncode == -signal.SIGKILL
    assert [path.suffix for path, _ in disk.entries()] == [".unfinished"]
    assert run_python(script) == "9900.0\n"
    assert run_python(script, "only from disk") == "9900.0\n"
