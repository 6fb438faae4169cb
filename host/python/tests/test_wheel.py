"""The wheel as a user gets it. `cargo xtask python` installs it in an environment of its own."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tensormill
from support import from_environment, run
from tensormill import _native

FLAGS = ["--window=state=0", "--window=action=0:16", "--normalize=mean-std", "--json"]
SCRIPT = """
import importlib.util, sys, tensormill
assert importlib.util.find_spec("torch") is None and tensormill.__file__.startswith(sys.prefix)
dataset = tensormill.open(sys.argv[1]) if sys.argv[1:] else tensormill.demo_dataset()
windows = {"state": 0, "action": range(16)}
print(tensormill.digest(tensormill.Loader(dataset, windows=windows, normalize="mean-std")))
"""


@pytest.mark.parametrize("data", ["demo", "pusht"])
def test_a_clean_install_prints_the_commands_digest(request, tmp_path, data):
    programs = from_environment("TENSORMILL_CLEAN_ENVIRONMENT") / "bin"
    paths = [request.getfixturevalue(data)] if data == "pusht" else []
    arguments = ["batches", *paths, *FLAGS] if paths else ["demo", "--json"]
    expected = json.loads(run(from_environment("TENSORMILL_COMMAND"), *arguments))["digest"]

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    assert json.loads(run(programs / "tensormill", *arguments, **elsewhere))["digest"] == expected
    assert run(programs / "python", "-c", SCRIPT, *paths, **elsewhere).strip() == expected


def test_the_command_has_its_version_and_exit_status():
    command = [sys.executable, "-m", "tensormill"]
    assert run(*command, "--version").split() == ["tensormill", tensormill.__version__]
    failed = subprocess.run(
        [*command, "info", "absent.zarr"], check=False, capture_output=True, text=True
    )
    assert failed.returncode == 2 and failed.stderr.startswith("error: absent.zarr")


def test_the_stub_is_installed_and_has_every_native_name():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    package = Path(tensormill.__file__).parent
    assert (package / "py.typed").exists()
    parts = {"graph", "kv", "perf"}
    for part in [*parts, "__init__"]:
        module, others = (
            (getattr(_native, part), ()) if part in parts else (_native, {*parts, "VERSION"})
        )
        stub = ast.parse((package / f"_native/{part}.pyi").read_text()).body
        items = {it.name: it for it in stub if isinstance(it, ast.ClassDef | ast.FunctionDef)}
        assert {*public(items), *others} == public(vars(module))
        for name, item in items.items():
            if isinstance(item, ast.ClassDef) and public([name]):
                members = (one.name for one in item.body if isinstance(one, ast.FunctionDef))
                assert public(members) == public(vars(getattr(module, name)))
