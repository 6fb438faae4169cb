"""Every fenced block of the README and the manual, run as a reader would run it."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import zarr

import graph_folder
import tensormill
from docs_support import Reader, examples
from robots_support import episodes, write_lerobot
from servers import Server
from support import ROOT
from tokenizer_files import tokenizer_of
from video_files import CAMERA, write_dataset

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CLIP = ROOT / "components/built/clip.wasm"
CLIP_HASH = hashlib.sha256(CLIP.read_bytes()).hexdigest()

# What is not run: how it starts, why not, and where it is tested instead.
EXEMPT = [
    ("cargo xtask test", "it runs these tests", ".ci"),
    (r"cargo xtask c\b|cc |./train ", "it builds the library", "host/cli/tests/cli/hosts.rs"),
    ("cargo xtask bench", "it needs real data and a quiet machine", "tests/bench"),
    ("python -m tensormill.lerobot", "it trains", "host/python/tests/test_trainer.py"),
    ("pip install ", "it builds the package", "xtask/src/installs.rs"),
    (r"\[dependencies\]", "it is part of a Cargo.toml", "host/tensormill/Cargo.toml"),
    ("cargo xtask site", "it builds the viewer", "xtask/src/viewer.rs"),
    ("tensormill view", "it serves until it is stopped", "web-demo/tests/http.spec.js"),
    ("wit-bindgen |clang |wasm-tools ", "xtask uses their libraries", "xtask/src/components.rs"),
    (
        "python examples/python/beijing.py",
        "it needs real data",
        "host/python/tests/test_graph_loader.py",
    ),
    (r"import \S.* from |const ", "it is JavaScript", "web-demo/tests/package.spec.js"),
    (
        "tensormill plugin build +# writes scale|tensormill eval scale|cd .. && tensormill plugin",
        "it needs componentize-py",
        "host/python/tests/test_python_plugins.py",
    ),
    ("import ray", "Ray needs a network of its own", "tests/ray"),
    ("import transfer_queue", "Ray needs a network of its own", "tests/transfer_queue"),
    (
        r"files ─|info +\{|pusht.zarr[/:]|my-robot:|score +=",
        "it is a diagram, a format or a formula",
        None,
    ),
]

# What is run with something else in its place.
STAND_INS = {
    "cargo run --release --": "tensormill",
    # It finds the dataset there, and downloads nothing. host/cli/tests/cli/fetch.rs has a server.
    "tensormill fetch pusht": 'tensormill fetch pusht --dir "$DATA"',
    'device="cuda"': 'device="cuda"' if torch.cuda.is_available() else 'device="meta"',
    "4f0c…": CLIP_HASH,
    "size = [84, 84]": "size = [6, 6]",
    # Building takes minutes, and host/cli/tests/cli/hosts.rs does it. Here `shift` is `clip`.
    "tensormill plugin build": f"cp '{CLIP}' shift.wasm && sed -i.old s/factor/limit/ suite.toml",
    "the hash that plugin build printed": CLIP_HASH,
    "{ factor = ": "{ limit = ",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """What `fetch` leaves, but of a few synthetic episodes with tiny images."""
    folder, demo = tmp_path_factory.mktemp("data"), tensormill.demo_dataset()
    ends = demo.episode_ends[:24]
    arrays = {f"data/{name}": demo[name][: ends[-1]] for name in ("state", "action")}
    arrays["data/img"] = np.random.default_rng(0).random((ends[-1], 8, 8, 3), np.float32) * 255
    store = zarr.open_group(folder / "pusht/pusht_cchi_v7_replay.zarr", mode="w", zarr_format=2)
    for name, array in (arrays | {"meta/episode_ends": ends}).items():
        store.create_array(name, data=array)
    return folder


def prepare(page, data):
    """Makes the files that a page takes for granted, and returns the names that it does."""
    for name in "examples", "components":
        Path(name).symlink_to(ROOT / name)
    Path("data").symlink_to(data)
    match page.name:
        case "check.md" | "cleaning.md" | "datasets.md" | "remote.md" | "viewer.md":
            write_lerobot(Path("my-robot"), episodes())
        case "mixtures.md":
            write_lerobot(Path("my-robot"), episodes())
            store = zarr.open_group("other-robot", mode="w")
            store.create_array("actions", data=np.random.default_rng(0).random((90, 12)))
        case "video.md":
            write_dataset(Path("my-robot"), cameras=(CAMERA, "observation.images.wrist"))
        case "training.md":
            write_lerobot(Path("my-robot"), episodes())
            arrays = {"observation.state": np.eye(6, dtype=np.float32)}
            arrays |= {
                "action": arrays["observation.state"],
                CAMERA: np.zeros((6, 24, 32, 3), "u1"),
            }
            recipe = tensormill.Recipe(preset="lerobot")
            recipe.freeze(tensormill.Dataset(arrays)).export("run/pretrained_model", "lerobot")
            return {"model": lambda _: np.zeros((100, 6))}
        case "eval.md":
            Path("recipe.toml").write_text('normalize = "mean-std"\n[fields.action]\n')
        case "graphs.md":
            graph_folder.write(Path("air"), graph_folder.generated(24, 90, 900))
            rng = np.random.default_rng(0)
            Path("stations").mkdir()
            for name, shape in ("pm25", (1200, 3)), ("weather", (1200, 3, 2)), ("height", (3,)):
                np.save(f"stations/{name}.npy", rng.random(shape))
            np.save("stations/edges.npy", [[0, 1], [1, 2]])
            rows = (f"2024-03-{day:02},{it},{day},2,3\n" for day in range(1, 31) for it in "AB")
            Path("readings.csv").write_text("date,station,pm25,temp,wind\n" + "".join(rows))
        case "python.md":
            return {"observation": [222, 97, 223, 382, 3.0], "model": lambda _: np.zeros((16, 2))}
        case "text.md":
            write_lerobot(Path("my-robot"), episodes())
            Path("tokenizer.json").symlink_to(tokenizer_of("distilbert/distilgpt2"))
        case "recipes.md":
            Path("plugins").symlink_to(CLIP.parent)
    return {}


def is_exempt(example):
    return any(re.match(start, example.text) for start, _, _ in EXEMPT)


def to_run(page):
    return [example for example in examples(page) if not is_exempt(example)]


@pytest.fixture
def reader(page, data, tmp_path, tmp_path_factory, monkeypatch):
    """A reader in the page's folder, whose folders are also datasets on a hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATA", str(data))
    # First, since a tokenizer comes from the real hub.
    names = prepare(page, data)
    with Server(tmp_path) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("TENSORMILL_DATA_CACHE", str(tmp_path / "downloads"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield Reader(tmp_path_factory.mktemp("reader"), names)


@pytest.mark.parametrize("page", list(filter(to_run, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, reader):
    for example in to_run(page):
        text = example.text
        for written, stand_in in STAND_INS.items():
            text = text.replace(written, stand_in)
        try:
            reader.follow(example._replace(text=text))
        except Exception as error:
            error.add_note(f"{page.relative_to(ROOT)}:{example.line}:\n{text}")
            raise


def test_no_exemption_or_stand_in_is_stale():
    texts = [example.text for page in PAGES for example in examples(page)]
    for start, _, tested_in in EXEMPT:
        assert any(re.match(start, text) for text in texts), start
        assert tested_in is None or (ROOT / tested_in).exists()
    for written in STAND_INS:
        assert any(written in text for text in texts), written
