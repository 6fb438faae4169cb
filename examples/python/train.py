"""Trains a small policy that maps a state to the next 16 actions, and saves it with its recipe."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

import tensormill
import tensormill.torch

HORIZON = 16
RECIPE = tensormill.Recipe(
    windows={"state": 0, "action": range(HORIZON)}, normalize="mean-std", validation=0.1
)


def make_policy(fields: Mapping[str, tensormill.Field]) -> nn.Module:
    (state_size,), (steps, action_size) = fields["state"].shape, fields["action"].shape
    return nn.Sequential(
        nn.Linear(state_size, 128),
        nn.GELU(),
        nn.Linear(128, 128),
        nn.GELU(),
        nn.Linear(128, steps * action_size),
        nn.Unflatten(-1, (steps, action_size)),
    )


def loss_of(policy: nn.Module, batch: Mapping[str, Tensor]) -> Tensor:
    return nn.functional.mse_loss(policy(batch["state"]), batch["action"])


def train(
    policy: nn.Module, optimizer: torch.optim.Optimizer, batches: Iterable[Mapping[str, Tensor]]
) -> Iterator[float]:
    """Takes a step for each batch, and yields its loss."""
    for batch in batches:
        loss = loss_of(policy, batch)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the weights and the frozen recipe")
    parser.add_argument("--dataset", type=Path, help="such as Push-T's store [default: synthetic]")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    dataset = tensormill.open(arguments.dataset) if arguments.dataset else tensormill.demo_dataset()
    training = tensormill.torch.Loader(dataset, RECIPE)
    held_out = tensormill.torch.Loader(dataset, training.freeze(), part="validation")

    torch.manual_seed(0)
    policy = make_policy(training.fields)
    optimizer = torch.optim.Adam(policy.parameters())
    for epoch in range(arguments.epochs):
        loss = sum(train(policy, optimizer, training)) / len(training)
        with torch.no_grad():
            total = sum(loss_of(policy, batch).item() * len(batch["state"]) for batch in held_out)
        print(f"epoch {epoch}: training {loss:.4f}, validation {total / held_out.samples:.4f}")

    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.save(policy.state_dict(), arguments.out / "policy.pt")
    training.freeze().save(arguments.out / "policy.frozen")


if __name__ == "__main__":
    main()
