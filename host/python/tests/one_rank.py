"""What each rank runs under torchrun. It writes down the frames that it was given."""

import json
import sys
from itertools import islice
from pathlib import Path

import torch
import torch.distributed
from torch.utils.data import DataLoader, DistributedSampler

import tensormill.torch
from support import WINDOWS, frames_of, small_dataset


def new_loader():
    loader = tensormill.torch.Loader(small_dataset(), windows=WINDOWS, batch_size=16, num_workers=2)
    loader.set_epoch(3)
    return loader


def in_step(batches):
    """As in training, a rank with a step too many would wait here in vain."""
    for batch in batches:
        torch.distributed.all_reduce(torch.ones(1))
        yield batch


def main():
    torch.distributed.init_process_group("gloo")
    seen = {"whole": frames_of(in_step(new_loader()))}

    interrupted, resumed = new_loader(), new_loader()
    seen["before"] = frames_of(in_step(islice(interrupted, 3)))
    first_ranks_state = [interrupted.state_dict()]
    torch.distributed.broadcast_object_list(first_ranks_state)
    resumed.load_state_dict(*first_ranks_state)
    seen["after"] = frames_of(in_step(resumed))

    windows = tensormill.torch.Dataset(small_dataset(), windows=WINDOWS)
    sampler = DistributedSampler(windows, drop_last=True)
    seen["map"] = frames_of(in_step(DataLoader(windows, 16, sampler=sampler, num_workers=2)))

    Path(sys.argv[1], f"{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
