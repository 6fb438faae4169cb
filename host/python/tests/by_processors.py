"""Runs in LeRobot's own Python. It writes the checkpoints that `cases.json` in a folder describes,
and then passes each subfolder's `in.npz` through that subfolder's processors."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor.factory import load_pretrained_policy_processors
from lerobot.processor.relative_action_processor import (
    AbsoluteActionsProcessorStep,
    RelativeActionsProcessorStep,
)


def write(folder, mode, relative, rename):
    given = {rename.get(name, name): it for name, it in np.load(folder / "in.npz").items()}
    statistics, features = {}, {}
    for name, values in given.items():
        if "image" in name:
            features[name] = PolicyFeature(FeatureType.VISUAL, (3, *values.shape[1:3]))
            rows, shape = values.reshape(-1, 3) / 255, (3, 1, 1)
        else:
            kind = FeatureType.ACTION if name == "action" else FeatureType.STATE
            rows, shape = values.reshape(-1, values.shape[-1]), values.shape[-1:]
            features[name] = PolicyFeature(kind, shape)
        measures = {it: getattr(rows, it)(0) for it in ("mean", "std", "min", "max")}
        measures |= {f"q{it:02}": np.percentile(rows, it, 0) for it in (1, 10, 90, 99)}
        statistics[name] = {key: it.reshape(shape) for key, it in measures.items()}
    modes = {"VISUAL": "MEAN_STD", "STATE": mode, "ACTION": mode}
    config = ACTConfig(
        output_features={"action": features.pop("action")},
        input_features=features,
        normalization_mapping={kind: NormalizationMode(it) for kind, it in modes.items()},
        device="cpu",
    )
    before, after = make_pre_post_processors(config, dataset_stats=statistics)
    before.steps[0].rename_map = rename
    if relative:
        step = RelativeActionsProcessorStep(True, ["GRIP"], ["pan", "gripper.pos", "lift"])
        before.steps.insert(-1, step)
        after.steps.insert(1, AbsoluteActionsProcessorStep(True))
    for pipeline in before, after:
        pipeline.save_pretrained(folder, config_filename=f"{pipeline.name}.json")


def process(folder):
    before, after = load_pretrained_policy_processors(folder)
    given = {name: torch.from_numpy(it) for name, it in np.load(folder / "in.npz").items()}
    fed = before({k: it.movedim(-1, 1) / 255 if "image" in k else it for k, it in given.items()})
    fed = {name: it for name, it in fed.items() if isinstance(it, torch.Tensor)}
    np.savez(folder / "out.npz", restored=after(fed["action"] / 2), **fed)


root = Path(sys.argv[1])
for name, arguments in json.loads((root / "cases.json").read_text()).items():
    write(root / name, *arguments)
for file in root.glob("*/in.npz"):
    process(file.parent)
