"""Prints the actions that a policy from train.py takes in one state. It needs no dataset."""

import argparse
import json
from pathlib import Path

import torch
from train import make_policy

import tensormill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where train.py saved the policy")
    parser.add_argument("state", type=float, nargs="+", help="in the dataset's own units")
    arguments = parser.parse_args()

    frozen = tensormill.FrozenRecipe.load(arguments.folder / "policy.frozen")
    policy = make_policy(frozen.outputs)
    policy.load_state_dict(torch.load(arguments.folder / "policy.pt", weights_only=True))

    state = frozen.normalize({"state": arguments.state})["state"]
    with torch.no_grad():
        predicted = policy(torch.from_numpy(state))
    print(json.dumps(frozen.denormalize({"action": predicted})["action"].tolist()))


if __name__ == "__main__":
    main()
