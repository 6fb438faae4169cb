"""A transform with a case for each thing that a plugin in Python can do, or cannot."""

import random
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tensormill_plugin import Batch, Description, Field, Refusal, Tensor, Transform


@dataclass
class Cases(Transform):
    case: str = "standardize"

    def describe(self, schema):
        match self.case:
            case "standardize":
                fields = [schema["action"]]
                return Description(updates=fields, fits=fields, scope="frame", invertible=True)
            case "shout":
                return Description(
                    updates=[schema.texts["task"]],
                    writes=[Field("words", "int32", [9], layout="ragged")],
                )
            case "sum":
                words = schema.ragged["words"]
                return Description(reads=[words], drops=[words], writes=[Field("total")])
            case "reverse":
                return Description(updates=[schema.ragged["words"]], invertible=True)
            case "add-file":
                self.amount = float(schema.files["amount"])
            case "only-read":
                return Description(reads=[schema["action"]])
            case "widen":
                return Description(
                    reads=[schema["action"]], writes=[replace(schema["action"], dtype="float64")]
                )
        return Description(updates=[schema["action"]], random=self.case == "jitter")

    def prepare(self, schema, statistics):
        self.fitted = statistics.get("action")

    def forward(self, batch):
        match self.case:
            case "standardize":
                batch["action"] = (batch["action"] - self.fitted.mean) / self.fitted.std
            case "shout":
                batch.texts["task"] = [task.upper() for task in batch.texts["task"]]
                lengths = [[len(word) for word in task.split()] for task in batch.texts["task"]]
                batch.ragged["words"] = [Tensor.of(it, "int32") for it in lengths]
            case "sum":
                batch["total"] = Tensor.of([sum(row.values) for row in batch.ragged["words"]])
            case "reverse":
                batch.ragged["words"] = [row[::-1] for row in batch.ragged["words"]]
            case "add-file":
                batch["action"] += self.amount
            case "jitter":
                for sample, rng in enumerate(batch.rngs()):
                    batch["action"][sample] += rng.random()
            case "triple":
                print("tripling", len(batch["action"]))
                for row in batch["action"]:
                    row *= 3
            case "refuse":
                raise Refusal("not today", "action")
            case "divide":
                batch["action"] /= 0
            case "global-random":
                random.random()
            case "clock":
                time.time()
            case "late-import":
                import colorsys  # noqa: F401
            case "undeclared":
                batch["more"] = batch["action"]
            case "unseeded":
                random.Random()
            case "stat":
                Path("file").exists()
            case "only-read":
                batch["action"] += 1
            case "as-text":
                batch.texts["action"] = ["a", "b"]
            case "new-batch":
                return Batch(batch)
            case "loop":
                while True:
                    pass

    def inverse(self, batch):
        if self.case == "reverse":
            self.forward(batch)
        else:
            batch["action"] = batch["action"] * self.fitted.std + self.fitted.mean
