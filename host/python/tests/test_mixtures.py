"""Mixtures: shares, order, statistics and the shapes that sources come to share."""

import pickle
import resource

import numpy as np
import pytest
from torch.utils.data import DataLoader

import tensormill
import tensormill.torch
from lerobot_support import Recorded
from robots_support import edit_json, episodes, epoch, real, reference, report, write_lerobot
from support import ROOT
from tensormill import Loader, Mix, Source
from video_files import AV1, CAMERA, write_dataset

STATE = "observation.state"
FRAMES, WEIGHTS = [90, 2000, 5000], [0.5, 0.3, 0.2]


def numbered(frames, width=2, centre=0):
    action = np.random.default_rng(frames).normal(centre, 3, (frames, width)).astype(np.float32)
    arrays = {"frame": np.arange(frames), "action": action}
    return tensormill.Dataset(arrays, [frames // 3, frames])


@pytest.fixture(scope="module")
def weighted():
    return Mix(
        [Source(numbered(it), 7 * weight) for it, weight in zip(FRAMES, WEIGHTS, strict=True)]
    )


def shares(batch):
    return np.bincount(batch["source"]) / len(batch["source"])


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_rank_gets_the_weights_and_no_sample_repeats_early(weighted, ranks):
    loaders = [Loader(weighted, rank=it, world_size=ranks, batch_size=32) for it in range(ranks)]
    assert len({len(loader) for loader in loaders}) == 1
    counts = [np.zeros(frames, int) for frames in FRAMES]
    for _ in range(5):
        for batch in map(epoch, loaders):
            assert np.allclose(shares(batch), WEIGHTS, atol=0.01)
            for source, own in enumerate(counts):
                np.add.at(own, batch["frame"][batch["source"] == source], 1)
        assert all(np.ptp(own) <= 1 for own in counts)
    assert all(own.all() for own in counts)


def test_without_weights_an_epoch_has_every_sample_once():
    sources = [numbered(frames) for frames in FRAMES]
    batch = epoch(Loader(Mix(sources)))
    for at, source in enumerate(sources):
        is_own = batch["source"] == at
        assert sorted(batch["frame"][is_own]) == list(range(source.frames))
        assert np.array_equal(batch["action"][is_own], source["action"][batch["frame"][is_own]])
    assert len(set(batch["source"][:200])) == 3


def test_threads_resuming_pickling_and_workers_change_no_bit(weighted):
    options = {"batch_size": 50, "normalize": "mean-std", "seed": 3}
    loader = Loader(weighted, **options)
    batches = list(loader)
    expected = tensormill.digest(batches)
    assert tensormill.digest(loader) != expected
    for host in tensormill.Host(threads=1), tensormill.Host(threads=4, memory_bytes=2_000_000):
        assert tensormill.digest(Loader(weighted, host=host, **options)) == expected
    plugin = tensormill.Plugin(ROOT / "components/built/mixer.wasm")
    host = tensormill.Host(components={"mixer": plugin})
    assert tensormill.digest(Loader(weighted, host=host, **options)) == expected

    left = Loader(pickle.loads(pickle.dumps(weighted)), **options)
    for _ in zip(range(17), left, strict=False):
        pass
    resumed = pickle.loads(pickle.dumps(Loader(weighted, **options)))
    resumed.load_state_dict(left.state_dict())
    assert tensormill.digest(resumed) == tensormill.digest(batches[17:])

    iterable = tensormill.torch.Loader(weighted, **options)
    assert tensormill.digest(DataLoader(iterable, batch_size=None, num_workers=2)) == expected


def test_validation_takes_each_held_out_sample_once(weighted):
    training, held_out = (
        epoch(Loader(weighted, validation=0.5, part=part)) for part in ("train", "validation")
    )
    seen, unseen = (
        list(zip(it["source"], it["frame"], strict=True)) for it in (training, held_out)
    )
    assert len(set(unseen)) == len(unseen)
    assert set(seen).isdisjoint(unseen)


def test_statistics_are_each_sources_own_unless_they_are_one_robot(tmp_path):
    datasets = [numbered(300, 2, 10), numbered(700, 2, -40), numbered(500, 5, 200)]
    robots = zip(datasets, ["a", "b", "c"], ["arm", "arm", None], strict=True)
    mix = Mix([Source(dataset, name=name, robot=robot) for dataset, name, robot in robots])
    windows = {"frame": 0, "action": range(2)}
    loader = Loader(mix, windows=windows, normalize={"action": "quantile"}, widths={"action": 8})
    batch, actions = epoch(loader), [dataset["action"] for dataset in datasets]
    loader.freeze().save(tmp_path / "mix.frozen")
    frozen = tensormill.FrozenRecipe.load(tmp_path / "mix.frozen")
    assert frozen.sources == ["a", "b", "c"]

    for at, pool in enumerate([np.concatenate(actions[:2])] * 2 + [actions[2]]):
        is_own, width = batch["source"] == at, pool.shape[1]
        raw = actions[at][batch["frame"][is_own, None] + [0, 1]]
        low, high = np.quantile(pool.astype(float), [0.01, 0.99], axis=0)
        given = batch["action"][is_own]
        assert np.allclose(given[..., :width], (raw - low) / (high - low) * 2 - 1, atol=1e-5)
        assert not given[..., width:].any()
        assert (batch["action_mask"][is_own] == (np.arange(8) < width)).all()
        live = frozen.normalize({"action": raw}, source="abc"[at])
        assert np.array_equal(live["action"], given)
        assert np.array_equal(live["action_mask"], batch["action_mask"][is_own])
        assert np.allclose(
            frozen.denormalize({"action": given}, source=at)["action"], raw, atol=1e-4
        )
    with pytest.raises(tensormill.UsageError, match="name one source"):
        frozen.normalize({"action": actions[0]})
    assert np.array_equal(epoch(Loader(mix, frozen))["action"], batch["action"])


def test_a_frozen_mixture_refuses_unnamed_sources_in_another_order():
    a, b = numbered(300, 2, 10), numbered(300, 2, -40)
    frozen = Loader(Mix([a, b]), windows={"action": 0}, normalize="mean-std").freeze()
    with pytest.raises(tensormill.UsageError, match="source 0 is not the data that was frozen"):
        Loader(Mix([b, a]), frozen)
    named = epoch(Loader(Mix([Source(b, name="0"), b]), frozen))
    assert named["action"][named["source"] == 0].mean() < -10


def test_a_map_style_dataset_refuses_weights(weighted):
    with pytest.raises(tensormill.UsageError, match="weights"):
        tensormill.torch.Dataset(weighted)
    assert len(tensormill.torch.Dataset(Mix([numbered(9), numbered(12)]))) == 21


def test_the_cr5_samples_mix_with_gr1s():
    roots = [
        real(name) for name in ("lerobot-v2.1-cr5-a", "lerobot-v2.1-cr5-b", "lerobot-v2.0-gr1")
    ]
    a, b, gr1 = map(tensormill.open, roots)
    renamed = Source(gr1, 2, rename={"observation.images.ego_view": CAMERA})
    mix = Mix([Source(a, 1, robot="cr5"), Source(b, 1, robot="cr5"), renamed])
    image = {"size": [48, 48], "fit": "pad"}
    loader = Loader(
        mix,
        windows={"action": "0:0.4:0.1s", "index": 0, CAMERA: 0, "task": 0},
        normalize={"action": "mean-std"},
        widths={"action": 44},
        image=image,
        pad="edge",
        batch_size=24,
    )
    batch, stored = next(iter(loader)), [reference(root) for root in roots]
    pools = [np.concatenate([fields["action"] for fields, _ in stored[:2]])] * 2
    for at, pool in enumerate([*pools, stored[2][0]["action"]]):
        (fields, ends), dataset, is_own = stored[at], [a, b, gr1][at], batch["source"] == at
        rows = batch["index"][is_own] - fields["index"][0]
        numbers = np.searchsorted(ends, rows, "right")
        frames = np.minimum(rows[:, None] + np.arange(4) * [1, 1, 2][at], ends[numbers, None] - 1)
        pool, moves = pool.astype(float), np.flatnonzero(pool.std(0) > 1e-2)
        expected = (fields["action"][frames] - pool.mean(0))[..., moves] / pool.std(0)[moves]
        assert len(rows) >= 4
        assert np.allclose(batch["action"][is_own][..., moves], expected, atol=1e-3)
        texts = [dataset.task_texts[it] for it in fields["task_index"][rows]]
        assert list(np.array(batch["task"])[is_own]) == texts
        camera = next(name for name in dataset.fields if "images" in name)
        alone = Loader(dataset, windows={camera: 0}, image=image).take(rows)[camera]
        assert np.array_equal(batch[CAMERA][is_own], alone)


def test_a_camera_that_a_source_lacks_is_an_error_or_zeros(tmp_path):
    wrist = "observation.images.wrist"
    write_dataset(tmp_path / "a", cameras=(CAMERA, wrist))
    write_dataset(tmp_path / "b")
    both, one = tensormill.open(tmp_path / "a"), tensormill.open(tmp_path / "b")
    mix, windows = Mix([both, Source(one, name="old")]), {CAMERA: 0, wrist: 0, "index": 0}
    with pytest.raises(tensormill.UsageError, match=f"source 'old' lacks the camera '{wrist}'"):
        Loader(mix, windows=windows)
    batch = epoch(Loader(mix, windows=windows, absent_cameras="zeros", batch_size=8))
    has_it = batch["source"] == 0
    assert np.array_equal(batch[f"{wrist}_mask"], has_it)
    assert np.array_equal(batch[wrist][has_it], both[wrist][batch["index"][has_it]])
    assert not batch[wrist][~has_it].any()


def test_a_hundred_sources_keep_few_files_open(tmp_path):
    write_dataset(tmp_path, encoding=AV1)
    mix, frames = Mix([tensormill.open(tmp_path) for _ in range(100)]), tensormill.open(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (96, limits[1]))
    try:
        host = tensormill.Host(memory_bytes=30_000_000)
        batch = epoch(Loader(mix, windows={CAMERA: 0, "index": 0}, batch_size=16, host=host))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert np.array_equal(batch[CAMERA], frames[CAMERA][batch["index"]])
    assert list(np.bincount(batch["source"])) == [34] * 100


def test_a_mixtures_file_gives_the_command_the_same_batches(tmp_path):
    a, b = (tensormill.open(Recorded(it).save(tmp_path / it)) for it in ("v2.1", "v3.0"))
    (tmp_path / "mix.toml").write_text(
        '[[source]]\npath = "v2.1"\nweight = 3\nedit = [{ drop = [0] }]\n'
        '[[source]]\npath = "v3.0"\nweight = 1\n'
    )
    options = {"windows": {"action": range(3)}, "normalize": "mean-std", "widths": {"action": 5}}
    expected = tensormill.digest(Loader(Mix([Source(a.drop([0]), 3), Source(b, 1)]), **options))
    assert tensormill.digest(Loader(tensormill.open(tmp_path / "mix.toml"), **options)) == expected
    flags = "--window", "action=0:3", "--normalize", "mean-std", "--width", "action=5"
    assert report("batches", tmp_path / "mix.toml", *flags)["digest"] == expected
    sources = report("info", tmp_path / "mix.toml")["sources"]
    assert [(it["frames"], it["share"]) for it in sources] == [(111, 0.75), (141, 0.25)]


def test_dimensions_that_disagree_are_not_pooled(tmp_path):
    a, b = (write_lerobot(tmp_path / name, episodes()) for name in "ab")
    names = {"dtype": "float32", "shape": [3], "names": ["lift", "pan", "grip"]}
    edit_json(b / "meta/info.json", features={"action": names})
    options = {"windows": {"action": 0}, "normalize": "mean-std"}
    with pytest.raises(
        tensormill.UsageError, match="is 'pan' in source '0' and 'lift' in source '1'"
    ):
        Loader(Mix([Source(tensormill.open(it), robot="arm") for it in (a, b)]), **options)


@pytest.mark.parametrize(
    ("sources", "options", "cause"),
    [
        ([], {}, "needs a source"),
        ([Source(numbered(9), 1), numbered(9)], {}, "give all a weight"),
        ([Source(numbered(9), float("nan"))], {}, "above 0"),
        ([Source(numbered(9), 1), Source(numbered(9), 1e-6)], {}, "raise its weight"),
        ([numbered(9), numbered(9, 3)], {}, "widths"),
        ([numbered(9, 3)], {"widths": {"action": 2}}, "cannot be padded to 2"),
        ([numbered(9)], {"episodes": [0]}, "give those to each source"),
    ],
)
def test_a_mixture_that_makes_no_sense_is_refused(sources, options, cause):
    with pytest.raises(tensormill.Error, match=cause):
        Loader(Mix(sources), **options)


@pytest.mark.parametrize("part", ["train", "validation"])
def test_no_episode_is_trained_on_in_one_source_and_held_out_in_another(part):
    dataset = tensormill.Dataset({"frame": np.arange(200)}, range(10, 201, 10))

    def frames(*sources):
        return tensormill.Loader(tensormill.Mix(sources), validation=0.3, part=part).total_samples

    with pytest.raises(tensormill.UsageError, match="both trained on and held out"):
        frames(dataset, dataset.drop([0, 1, 2]))
    whole = frames(dataset)
    assert frames(dataset, dataset) == 2 * whole
    assert frames(dataset.select(range(10)), dataset.drop(range(10))) == whole
