"""A sampler of every window, in a seeded order. `wit_world` documents each call."""

import json
from random import Random
from typing import Any, Self

from tensormill_plugin import Refusal
from wit_world.exports.sampler import Outline, Plan, Runs, Starts_Listed, Window


class Planner:
    def __init__(self, config: dict[str, Any], ends: list[int], windows: list[Window]) -> None:
        self.config, self.windows = config, windows
        spans = config["episodes"] or [(0, len(ends))]
        self.episodes = sorted({it for span in spans for it in range(len(ends))[slice(*span)]})
        offsets = [0, *(offset for window in windows for offset in window.offsets)]
        self.is_padded = config["pad"] == "edge"
        self.anchors: list[tuple[int, range]] = []
        self.short_episodes = start = 0
        # Frames are numbered through the chosen episodes, as if there were no others.
        for episode in self.episodes:
            frames = range(start, start + ends[episode] - (ends[episode - 1] if episode else 0))
            inner = range(frames.start - min(offsets), frames.stop - max(offsets))
            anchors = frames if self.is_padded else inner
            self.anchors += ((anchor, frames) for anchor in anchors)
            self.short_episodes += not anchors
            start = frames.stop
        self.order: tuple[int, list[int]] = (-1, [])

    @classmethod
    def create(cls, config: str, episode_ends: list[int], windows: list[Window]) -> Self:
        options = json.loads(config)
        others = [options[key] for key in ("shuffle_block", "pad_before", "pad_after")]
        if options["validation"] or others != [None] * 3:
            raise Refusal("this sampler has no split, local shuffle, pad_before or pad_after")
        return cls(options, episode_ends, windows)

    def outline(self) -> Outline:
        samples = len(self.anchors) // self.config["world_size"]
        if self.config["drop_last"]:
            samples -= samples % self.config["batch_size"]
        return Outline(
            self.episodes, self.short_episodes, len(self.anchors), samples, self.is_padded
        )

    def plan_epoch(self, epoch: int, first: int, count: int) -> Plan:
        if self.order[0] != epoch:
            order = list(range(len(self.anchors)))
            if self.config["shuffle"]:
                Random(f"{self.config['seed']} {epoch}").shuffle(order)
            self.order = epoch, order[self.config["rank"] :: self.config["world_size"]]
        return self.plan_samples(self.order[1][first : first + count])

    def plan_samples(self, indexes: list[int]) -> Plan:
        anchors = [self.anchors[index] for index in indexes]

        def runs(offsets: list[int]) -> Runs:
            """Each step is a run of its own. Outside its episode, it is padding."""
            steps = [(anchor + offset, frames) for anchor, frames in anchors for offset in offsets]
            starts = [min(max(step, frames[0]), frames[-1]) for step, frames in steps]
            pads = [int(step not in frames) for step, frames in steps] if self.is_padded else []
            return Runs([1] * len(offsets), Starts_Listed(starts), pads, [0] * len(pads))

        return Plan([anchor for anchor, _ in anchors], [runs(it.offsets) for it in self.windows])
