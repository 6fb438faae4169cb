"""`lerobot-train`, with its functions that make datasets and batches replaced."""

import sys
from functools import partial

from ..errors import Error
from ._flags import HELP, refuse_remote_job, split_flags
from ._seams import checked_trainer


def main() -> None:
    try:
        options, sys.argv[1:] = split_flags(sys.argv[1:])
        if {"-h", "--help"} & set(sys.argv):
            print(HELP)
        trainer = checked_trainer()
        # These import from LeRobot, which has only now been found to have what they need.
        from ._batches import make_loaders
        from ._datasets import make_datasets
        from ._floats import prepare_batch

        trainer.make_train_eval_datasets = partial(make_datasets, options)
        trainer.make_dataloaders = partial(make_loaders, trainer.make_dataloaders)
        trainer._preprocess_dataset_batch = partial(
            prepare_batch, trainer._preprocess_dataset_batch
        )
        trainer.submit_to_hf = refuse_remote_job
        trainer.main()
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
