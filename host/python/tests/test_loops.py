"""Ordinary loops get a new epoch in each pass, and resume exactly, without `set_epoch`."""

from itertools import islice

import pytest
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader, IterableDataset, Subset
from torchdata.stateful_dataloader import StatefulDataLoader

import tensormill
import tensormill.torch
from lerobot_support import Recorded
from loops_support import COUNT, SIZE, by_lightning, epoch, loader, seen, windows
from support import on_two_ranks

WORKERS = {
    "none": {},
    "new": {"num_workers": 2},
    "persistent": {"num_workers": 3, "persistent_workers": True},
}
any_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)


def draws(number):
    return sorted(epoch(number))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_pass_that_is_left_has_used_its_epoch(workers):
    batches = loader(num_workers=workers)
    iter(batches)
    assert [seen(islice(batches, 2)) for _ in range(3)] == [epoch(it)[:20] for it in range(3)]
    state = batches.state_dict()
    batches.set_epoch(1)
    assert seen(batches) == epoch(1)
    batches.load_state_dict(state)
    assert seen(batches) == epoch(2)[20:]


@any_workers
def test_a_dataloader_around_a_loader(workers):
    first, second = loader(), loader()
    batches, resumed = (DataLoader(it, batch_size=None, **workers) for it in (first, second))
    assert seen(batches) == epoch(0)
    assert seen(islice(batches, 11)) == epoch(1)[:110]
    assert seen(islice(batches, 5)) == epoch(2)[:50]
    second.load_state_dict(first.state_dict())
    assert [seen(resumed), seen(resumed)] == [epoch(2)[50:], epoch(3)]
    first.load_state_dict(second.state_dict())
    assert seen(batches) == epoch(4)
    first.set_epoch(1)
    assert seen(batches) == epoch(1)


def test_spawned_workers():
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"}
    batches = DataLoader(loader(), batch_size=None, **options)
    assert [seen(batches), seen(batches)] == [epoch(0), epoch(1)]


class Wrapper(IterableDataset):
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        yield from self.inner() if callable(self.inner) else self.inner


def test_a_loader_inside_another_dataset():
    batches = DataLoader(Wrapper(inner := loader()), batch_size=None, num_workers=2)
    assert [seen(batches), seen(islice(batches, 3))] == [epoch(0), epoch(1)[:30]]
    with pytest.raises(tensormill.UsageError, match="StatefulDataLoader"):
        inner.state_dict()
    hidden = loader()
    with pytest.raises(tensormill.UsageError, match="make it an attribute"):
        list(DataLoader(Wrapper(lambda: hidden), batch_size=None, num_workers=1))


@any_workers
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: Subset(it, range(COUNT))])
def test_the_map_style_dataset_draws_anew_in_each_pass(workers, wrap):
    batches = DataLoader(wrap(dataset := windows()), SIZE, **workers)
    assert [seen(batches), seen(islice(batches, 2))] == [draws(0), draws(1)[:20]]
    assert seen(batches) == draws(2)
    dataset.set_epoch(1)
    assert seen(batches) == draws(1)


@any_workers
@pytest.mark.parametrize("stop", [1, 11, None])
@pytest.mark.parametrize("is_map", [False, True])
def test_torchdata_resumes(workers, stop, is_map):
    def new():
        return StatefulDataLoader(*((windows(), SIZE) if is_map else (loader(), None)), **workers)

    expected, first, second = draws if is_map else epoch, new(), new()
    before = seen(first) + seen(islice(first, stop))
    second.load_state_dict(first.state_dict())
    count = 3 + (stop is None)
    assert before + seen(second) + seen(second) == [i for n in range(count) for i in expected(n)]


DATA = {
    "loader": loader,
    "workers": lambda: DataLoader(loader(), batch_size=None, num_workers=2),
}


@pytest.mark.parametrize("data", DATA.values(), ids=DATA)
@pytest.mark.parametrize("limit", [12, 4])
def test_lightning_resumes_from_any_checkpoint(tmp_path, data, limit):
    whole = [it for number in range(3) for it in epoch(number)[: limit * SIZE]]

    def run(resume=None, **options):
        return by_lightning(data, tmp_path, resume, limit_train_batches=limit, **options)

    assert run() == whole
    assert run(limit) == whole[limit * SIZE :]
    assert run(every=2) == whole
    for step in limit + 2, 2 * limit:
        assert run(step, every=1000) == whole[step * SIZE :]


def test_lightning_goes_on_where_max_steps_stopped_it(tmp_path):
    before = by_lightning(loader(), tmp_path, max_steps=15)
    assert before + by_lightning(loader(), tmp_path, "last") == epoch(0) + epoch(1)


STATEFUL = {
    "stateful": lambda: StatefulDataLoader(loader(), batch_size=None),
    "stateful workers": lambda: StatefulDataLoader(loader(), batch_size=None, num_workers=2),
    "map": lambda: StatefulDataLoader(windows(), SIZE),
    "map workers": lambda: StatefulDataLoader(windows(), SIZE, num_workers=2),
}


@pytest.mark.parametrize("name", DATA | STATEFUL)
@pytest.mark.parametrize("every", [None, 12])
def test_lightning_that_counts_steps_resumes_at_an_epochs_end(tmp_path, name, every):
    data, expected = (DATA | STATEFUL)[name], draws if "map" in name else epoch
    by_lightning(data, tmp_path, every=every, max_steps=12)
    assert by_lightning(data, tmp_path, 12, every, max_steps=36) == expected(1) + expected(2)
    assert by_lightning(data, tmp_path, 24, every, max_steps=36) == expected(2)


@pytest.mark.parametrize("data", DATA.values(), ids=DATA)
def test_lightning_resumes_at_an_epochs_end_after_a_resume_by_steps(tmp_path, data):
    by_lightning(data, tmp_path, every=12, max_steps=12)
    by_lightning(data, tmp_path, 12, max_steps=24)
    assert by_lightning(data, tmp_path, 24, max_steps=36) == epoch(2)


def test_lightning_resumes_a_run_that_was_resumed(tmp_path):
    by_lightning(DATA["workers"], tmp_path, every=4, max_steps=12)
    by_lightning(DATA["workers"], tmp_path, 12, 4, max_steps=20)
    assert by_lightning(DATA["workers"], tmp_path, 16, 4) == epoch(1)[40:] + epoch(2)


def test_lightning_with_a_new_loader_in_each_epoch_or_the_map_style_dataset(tmp_path):
    whole = by_lightning(loader, tmp_path, reload_dataloaders_every_n_epochs=1)
    assert whole == epoch(0) + epoch(1) + epoch(2)
    assert by_lightning(loader, tmp_path, 12, reload_dataloaders_every_n_epochs=1) == whole[COUNT:]
    by_lightning(DataLoader(windows(), SIZE), tmp_path)
    assert by_lightning(DataLoader(windows(), SIZE), tmp_path, 24) == draws(2)


def test_lightning_is_refused_where_it_would_start_a_sampler_again(tmp_path):
    by_lightning(DataLoader(windows(), SIZE, shuffle=True), tmp_path, every=5)
    with pytest.raises(tensormill.UsageError, match="at an epoch's end"):
        by_lightning(DataLoader(windows(), SIZE, shuffle=True), tmp_path, 15)


def test_lightning_on_two_ranks(tmp_path):
    for rank, runs in enumerate(on_two_ranks("loops_support.py", "lightning", out=tmp_path)):
        whole = [it for number in range(3) for it in epoch(number, rank=rank, world_size=2)]
        assert runs == {"whole": whole, "after an epoch": whole[60:], "inside an epoch": whole[80:]}


def test_accelerate_on_two_ranks(tmp_path):
    for rank, runs in enumerate(on_two_ranks("loops_support.py", "accelerate", out=tmp_path)):
        own = [[it for at, it in enumerate(epoch(n)) if at // SIZE % 2 == rank] for n in range(4)]
        expected = [own[0], own[1][:10], own[2][:20], own[2][20:], own[3]]
        assert runs == {"0": expected, "2": expected}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_stateful", [False, True])
@pytest.mark.parametrize("steps", [5, 12])
def test_accelerate_resumes_after_any_step(workers, is_stateful, steps):
    def prepared(data):
        options = DataLoaderConfiguration(use_stateful_dataloader=is_stateful)
        batches = DataLoader(data, batch_size=None, num_workers=workers)
        return Accelerator(cpu=True, dataloader_config=options).prepare(batches)

    first, second = loader(), loader()
    batches, resumed = prepared(first), prepared(second)
    before = seen(batches) + seen(islice(batches, steps))
    second.load_state_dict(first.state_dict())
    whole = [it for number in range(3 + steps // 12) for it in epoch(number)]
    assert before + seen(resumed) + seen(resumed) == whole


def test_accelerate_is_told_what_it_cannot_deal_out(tmp_path):
    with_task = tensormill.torch.Loader(tensormill.open(Recorded().save(tmp_path)), preset="openpi")
    for data, advice in (with_task, "out of prepare"), (loader(world_size=2), "world_size unset"):
        with pytest.raises(tensormill.UsageError, match=advice):
            list(Accelerator(cpu=True).prepare(DataLoader(data, batch_size=None)))
