"""What the trainer takes for its datasets: their descriptions, and a loader for each."""

import logging
import math
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import datasets
import numpy as np
import torch
from lerobot.datasets.factory import resolve_delta_timestamps
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.constants import HF_LEROBOT_HOME

from .. import _dataset
from .._host import Host
from .._loader import Loader
from .._mix import Mix, Source
from .._options import Image, Transform, Window
from ..errors import DataError, UsageError
from ..torch._tensors import Batch, as_tensors
from ._flags import Options, refuse_unhonoured
from ._metadata import episode_numbers, metadata_of
from ._mixtures import mixture_metadata, pooled_statistics, refuse_change_on_resuming, refuse_leak
from ._seams import moved
from ._statistics import set_imagenet_statistics, set_statistics
from ._transforms import steps_for


class Episodes:
    """Stands in for a `LeRobotDataset`. A sample's index counts the frames of these episodes."""

    image_transforms = None

    def __init__(
        self,
        dataset: _dataset.Dataset,
        meta: Any,
        episodes: list[int],
        config: Any,
        steps: list[Transform],
        host: Host,
    ) -> None:
        self.meta, self.episodes, self._dataset, self._host = meta, sorted(episodes), dataset, host
        lengths = np.diff(dataset.episode_ends, prepend=0)
        is_chosen = np.isin(np.arange(len(lengths)), episodes).repeat(lengths)
        self.absolute_to_relative_idx = is_chosen.cumsum() - 1
        self.num_frames, self.num_episodes = int(is_chosen.sum()), len(episodes)

        seconds = resolve_delta_timestamps(config.policy, meta, config.rename_map) or {}
        self._windows = {name: [round(it * meta.fps) for it in seconds[name]] for name in seconds}
        self._options = {
            "transforms": steps,
            "batch_size": config.batch_size,
            "seed": config.seed or 0,
        }

    @cached_property
    def loader(self) -> Loader:
        return self._loader(["task"], episodes=self.episodes)

    def _loader(self, texts: list[str], **options: Any) -> Loader:
        windows: dict[str, Window] = dict.fromkeys([*self.meta.features, *texts], 0)
        return Loader(
            self._dataset,
            windows=windows | self._windows,
            images={name: self._image(name) for name in self.meta.camera_keys},
            pad="edge",
            host=self._host,
            **self._options | options,
        )

    def _image(self, name: str) -> Image:
        """The trainer gets videos as bytes, and pictures that are stored one by one as floats."""
        field = self._dataset.fields.get(name)
        if name in self.meta.image_keys and field and field.dtype == "uint8":
            return {"channels": "first", "dtype": "float32"}
        return {"channels": "first"}

    @property
    def hf_dataset(self) -> Any:
        """Each frame's task, by which `--max_eval_samples` chooses."""
        windows = {"task_index": 0}
        loader = Loader(self._dataset, windows=windows, episodes=self.episodes, host=self._host)
        tasks = loader.take(range(self.num_frames))["task_index"]
        return datasets.Dataset.from_dict({"task_index": tasks.ravel()})

    def as_lerobot_batch(self, arrays: dict[str, Any]) -> Batch:
        """A batch with the keys, types and shapes that LeRobot's own would have."""
        tensors = as_tensors(arrays)
        batch = {f"{name}_is_pad": tensors[f"{name}_is_pad"] for name in self._windows}
        for name, feature in self.meta.features.items():
            values = tensors[name]
            is_tensor = isinstance(values, torch.Tensor)
            batch[name] = self._as_lerobot_tensor(name, feature, values) if is_tensor else values
        return batch | {"task": tensors.get("task") or [""] * len(tensors["source"])}

    def _as_lerobot_tensor(self, name: str, feature: Any, values: torch.Tensor) -> torch.Tensor:
        is_camera, window = feature["dtype"] in ("video", "image"), self._windows.get(name)
        if feature["dtype"] == "video" and window and len(window) == 1:
            values = values[:, 0]
        elif tuple(feature["shape"]) == (1,):
            values = values.reshape(values.shape[: 2 if window else 1])
        if values.dtype == torch.bool or (is_camera and values.dtype == torch.uint8):
            return values
        return values.float() if is_camera or values.is_floating_point() else values.long()

    def __len__(self) -> int:
        return self.num_frames

    def __getitem__(self, index: int) -> NoReturn:
        raise moved("how its trainer reads samples")


class MixedEpisodes(Episodes):
    """All episodes of a mixture, with no normalization, since the policy's processors do that."""

    @cached_property
    def loader(self) -> Loader:
        return self._mixed_loader()

    def loader_of_rank(self, policy: Any, rank: int, world_size: int) -> Loader:
        """Draws by the weights, and leaves out the frames that the policy drops."""
        offsets = [0, *(offset for window in self._windows.values() for offset in window)]
        before = -min(offsets) - getattr(policy, "drop_n_first_frames", 0)
        after = max(offsets) - getattr(policy, "drop_n_last_frames", 0)
        if min(before, after) < 0:
            raise UsageError("in a mixture, a policy can drop no more frames than its windows span")
        share = {"rank": rank, "world_size": world_size}
        return self._mixed_loader(pad_before=before, pad_after=after, **share)

    def _mixed_loader(self, **options: Any) -> Loader:
        return self._loader(["task"] if any(self._dataset.tasks) else [], **options)

    def _image(self, name: str) -> Image:
        feature = self.meta.features[name]
        size, white = feature["shape"][:2], feature["white"]
        return {
            "channels": "first",
            "dtype": "uint8",
            "range": (0, white),
            "size": size,
            "fit": "stretch",
        }

    @property
    def hf_dataset(self) -> Any:
        """Each episode's first task stands for all its frames."""
        firsts = ["".join(tasks[:1]) for tasks in self._dataset.tasks]
        lengths = np.diff(self._dataset.episode_ends, prepend=0)
        indexes = np.unique(firsts, return_inverse=True)[1].repeat(lengths)
        return datasets.Dataset.from_dict({"task_index": indexes})


def make_datasets(options: Options, config: Any) -> tuple[Episodes, Episodes | None]:
    """The episodes to train on, and those that are held out."""
    refuse_unhonoured(config)
    host = options.host(config.num_workers)
    if (
        str(config.dataset.root).lower().endswith(".toml")
        and not Path(config.dataset.root).is_dir()
    ):
        return _make_mixtures(Path(config.dataset.root), config, host)
    root = _local_folder(config.dataset)
    dataset = _dataset.open(root)
    meta = metadata_of(dataset, root, config.dataset.repo_id)
    _drop_absent_cameras(meta, dataset, config)
    if meta.depth_keys and config.dataset.depth_output_unit != "mm":
        raise UsageError("--dataset.depth_output_unit cannot be honoured: depths come in mm")
    chosen = _chosen_episodes(config.dataset, episode_numbers(dataset))
    training, held_out = _split(chosen, dataset.tasks, config.dataset.eval_split)
    colours = [name for name in meta.camera_keys if name not in meta.depth_keys]
    steps = steps_for(config.dataset.image_transforms, colours)
    episodes = Episodes(dataset, meta, training, config, steps, host)
    set_statistics(meta, config, dataset, sorted(training), host)
    logging.getLogger(__name__).info(
        f"Tensormill loads {root}: {len(training)} episodes, and {len(held_out)} held out"
    )
    return episodes, Episodes(dataset, meta, held_out, config, [], host) if held_out else None


def _make_mixtures(file: Path, config: Any, host: Host) -> tuple[Episodes, Episodes | None]:
    for flag in "episodes", "exclude_episodes", "subfolder":
        if getattr(config.dataset, flag):
            raise UsageError(f"--dataset.{flag} cannot be honoured: edit the sources in {file}")
    whole, training, held_out = _dataset.open(file), [], []
    assert isinstance(whole, Mix)
    for place, source in enumerate(whole.sources):
        dataset, name = source.dataset, source.name or str(place)
        every = list(range(len(dataset.episode_ends)))
        kept, rest = _split(every, dataset.tasks, config.dataset.eval_split)
        training.append(Source(dataset.select(kept), source.weight, name=name, robot=source.robot))
        held_out += [Source(dataset.select(rest), name=name)] if rest else []

    refuse_leak(training, held_out, file)
    refuse_change_on_resuming(training, file, config)
    mixture = Mix(training)
    meta = mixture_metadata(mixture, file, config)
    meta.stats = pooled_statistics(mixture, meta, config, host)
    set_imagenet_statistics(meta, config)
    logging.getLogger(__name__).info(
        f"Tensormill mixes {len(training)} sources, with one set of statistics for all"
    )

    def all_of(mix: Mix, meta: Any, steps: list[Transform]) -> Episodes:
        return MixedEpisodes(mix, meta, list(range(len(mix.episode_ends))), config, steps, host)

    episodes = all_of(mixture, meta, steps_for(config.dataset.image_transforms, meta.camera_keys))
    if not held_out:
        return episodes, None
    return episodes, all_of(Mix(held_out), mixture_metadata(Mix(held_out), file, config), [])


def _drop_absent_cameras(meta: Any, dataset: _dataset.Dataset, config: Any) -> None:
    """A camera whose videos were not downloaded is no hindrance if the policy does not take it."""
    inputs = config.policy.input_features
    for name in sorted(set(meta.video_keys) - dataset.fields.keys()):
        if inputs and config.rename_map.get(name, name) not in inputs:
            del meta.features[name]
            continue
        try:
            dataset[name]
        except DataError as error:
            hint = "to train without it, list the other inputs in --policy.input_features"
            raise DataError(f"{error}; {hint}") from None


def _local_folder(settings: Any) -> Path:
    root = Path(settings.root or HF_LEROBOT_HOME / settings.repo_id, settings.subfolder or "")
    if (root / "meta/info.json").exists():
        return root
    where = {name: getattr(settings, name) for name in ("episodes", "revision", "subfolder")}
    return Path(LeRobotDataset(settings.repo_id, settings.root, **where).root)


def _chosen_episodes(settings: Any, numbers: list[int]) -> list[int]:
    """The places of the episodes that the flags choose by their `episode_index`."""
    places = {number: place for place, number in enumerate(numbers)}
    for flag in "episodes", "exclude_episodes":
        if unknown := sorted(set(getattr(settings, flag) or ()) - places.keys()):
            raise UsageError(f"--dataset.{flag}: the dataset has no episode {unknown[0]}")
    wanted = numbers if settings.episodes is None else settings.episodes
    excluded = set(settings.exclude_episodes or ())
    if chosen := [places[number] for number in wanted if number not in excluded]:
        return chosen
    raise UsageError("--dataset.episodes and --dataset.exclude_episodes leave no episode")


def _split(chosen: list[int], tasks: list[list[str]], share: float) -> tuple[list[int], list[int]]:
    """Holds out the last episodes of each task, as LeRobot does."""
    by_task: dict[tuple[str, ...], list[int]] = {}
    for episode in chosen:
        by_task.setdefault(tuple(tasks[episode][:1]), []).append(episode)
    held_out = {it for own in by_task.values() for it in own[::-1][: math.ceil(len(own) * share)]}
    if len(held_out) == len(chosen):
        raise UsageError(f"--dataset.eval_split={share} leaves no episode to train on")
    return [episode for episode in chosen if episode not in held_out], sorted(held_out)
