"""Training loops of other packages. Under torchrun, each rank writes down what they were given."""

import json
import os
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

import tensormill
import tensormill.torch

COUNT, SIZE = 120, 10
NOISE = [tensormill.Transform("noise", {"fields": ["x"]})]


def numbers():
    return tensormill.Dataset({"i": np.arange(COUNT), "x": np.zeros((COUNT, 1), np.float32)})


def loader(**options):
    return tensormill.torch.Loader(numbers(), batch_size=SIZE, transforms=NOISE, **options)


def windows():
    return tensormill.torch.Dataset(numbers(), transforms=NOISE)


def seen(batches):
    """Each sample's number and its random draw."""
    pairs = (pair for it in batches for pair in zip(it["i"], it["x"], strict=True))
    return [[i.item(), x.item()] for i, x in pairs]


def epoch(number, **share):
    """What a plain loader gives once it is told the epoch."""
    plain = tensormill.Loader(numbers(), batch_size=SIZE, transforms=NOISE, **share)
    plain.set_epoch(number)
    return seen(plain)


def by_lightning(data, folder, resume=None, every=None, **options):
    """All that three epochs train on. It saves after each epoch, or `every` so many steps."""
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), []

        def train_dataloader(self):
            return data() if callable(data) else data

        def training_step(self, batch):
            self.seen += seen([batch])
            return self.layer(batch["x"]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, every_n_train_steps=every, enable_version_counter=False
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        max_epochs=3, callbacks=[saver], accelerator="cpu", **quiet, **options
    )
    trainer.fit(model := Model(), ckpt_path=resume and folder / f"step={resume}.ckpt")
    trainer.save_checkpoint(folder / "step=last.ckpt")
    return model.seen


def on_ranks_with_lightning(folder):
    # The first loader is made before Lightning has started torch.distributed.
    options = {"devices": 2, "strategy": "ddp"}
    runs = {"whole": by_lightning(loader(), folder, **options)}
    runs["after an epoch"] = by_lightning(loader(), folder, 6, **options)
    by_lightning(loader(), folder, every=4, **options)
    runs["inside an epoch"] = by_lightning(loader(), folder, 8, **options)
    return runs


def on_ranks_with_accelerate(_):
    from accelerate import Accelerator

    accelerator, runs = Accelerator(cpu=True), {}
    for workers in 0, 2:
        first, second = loader(), loader()
        batches, resumed = (
            accelerator.prepare(DataLoader(it, batch_size=None, num_workers=workers))
            for it in (first, second)
        )
        passes = [seen(batches), seen(islice(batches, 1)), seen(islice(batches, 2))]
        second.load_state_dict(first.state_dict())
        runs[workers] = [*passes, seen(resumed), seen(resumed)]
    return runs


if __name__ == "__main__":
    out = Path(sys.argv[2])
    runs = globals()[f"on_ranks_with_{sys.argv[1]}"](out)
    (out / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
