"""The places where this package meets LeRobot's code, which are no promised API of LeRobot's."""

import inspect
from importlib import import_module
from typing import Any

from ..errors import UsageError

TESTED_VERSION = "0.7.1"
_TRAINER = "lerobot.scripts.lerobot_train"
# The trainer's functions that are replaced, with their parameters.
_REPLACED = {
    "make_train_eval_datasets": "cfg",
    "make_dataloaders": "cfg dataset eval_dataset step parallel_dims",
    "_preprocess_dataset_batch": "batch camera_keys rename_map preprocessor",
    "submit_to_hf": "cfg",
}
# What is called, with the parameters that it must start with.
_CALLED = {
    f"{_TRAINER}:main": "",
    "lerobot.datasets.dataset_metadata:LeRobotDatasetMetadata.rescale_depth_stats": "self",
    "lerobot.datasets.factory:resolve_delta_timestamps": "cfg ds_meta rename_map",
    "lerobot.datasets.io_utils:load_stats": "local_dir",
    "lerobot.datasets.lerobot_dataset:LeRobotDataset": "repo_id root",
    "lerobot.datasets.sampler:EpisodeAwareSampler.load_state_dict": "self state",
    "lerobot.datasets.sampler:EpisodeAwareSampler.set_epoch": "self epoch",
    "lerobot.datasets.utils:DatasetInfo.from_dict": "data",
}


def moved(seam: str) -> UsageError:
    version = getattr(import_module("lerobot"), "__version__", "")
    return UsageError(
        f"LeRobot {version} has changed {seam}, on which Tensormill relies; install "
        f"lerobot=={TESTED_VERSION}"
    )


def _parameters(place: str) -> list[str]:
    module, _, path = place.partition(":")
    try:
        found: Any = import_module(module)
        for name in path.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError) as error:
        missing = getattr(error, "name", None) or ""
        if isinstance(error, ImportError) and not missing.startswith("lerobot."):
            install = f'pip install "lerobot[training]=={TESTED_VERSION}"'
            raise UsageError(f"LeRobot's trainer cannot be imported ({error}); {install}") from None
        raise moved(f"{module}.{path}") from None
    return list(inspect.signature(found).parameters)


def checked_trainer() -> Any:
    """The module of `lerobot-train`, once all seams have been found in their places."""
    for place, wanted in _CALLED.items():
        if _parameters(place)[: len(wanted.split())] != wanted.split():
            raise moved(place.replace(":", "."))
    trainer = import_module(_TRAINER)
    train = getattr(trainer, "train", None)
    # If the trainer stopped calling one of these, it would train on its own loader unnoticed.
    called = inspect.unwrap(train).__code__.co_names if train else ()
    for name, wanted in _REPLACED.items():
        if _parameters(f"{_TRAINER}:{name}") != wanted.split() or name not in called:
            raise moved(f"{_TRAINER}.{name}")
    return trainer
