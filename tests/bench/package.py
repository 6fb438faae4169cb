"""The jobs that measure the Python package. They are served as `peers.py` serves its own."""

import timeit

import peers
import tensormill
from peers import HORIZON, Job


def fitted(store: str, batch_size: int) -> tensormill.Loader:
    return tensormill.Loader(
        tensormill.open(store),
        windows={"state": 0, "action": range(HORIZON)},
        normalize="mean-std",
        batch_size=batch_size,
        host=tensormill.Host(threads=1),
    )


def drained(loader: tensormill.Loader | tensormill.torch.Loader, epochs: int) -> Job:
    def run() -> None:
        for _ in range(epochs):
            for _batch in loader:
                pass

    return run


def arrays(store: str, batch_size: int, epochs: int) -> Job:
    return drained(fitted(store, batch_size), epochs)


def tensors(store: str, batch_size: int, epochs: int) -> Job:
    frozen, host = fitted(store, batch_size).freeze(), tensormill.Host(threads=1)
    return drained(tensormill.torch.Loader(tensormill.open(store), frozen, host=host), epochs)


def observation(store: str, is_frozen: bool, calls: int) -> Job:
    """Normalizes one state. `timeit` puts no call of its own around the expression."""
    data = peers.pusht(store)
    names = {
        "state": data.states[0],
        "mean": data.normalizer.state_mean,
        "std": data.normalizer.state_std,
        "frozen": fitted(store, 1).freeze(),
    }
    code = "frozen.normalize({'state': state})['state']" if is_frozen else "(state - mean) / std"
    timer = timeit.Timer(code, globals=names)
    return lambda: timer.timeit(calls)


if __name__ == "__main__":
    peers.serve(globals() | vars(peers))
