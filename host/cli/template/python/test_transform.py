from plugin.transform import Scale
from tensormill_plugin import Batch, Tensor


def test_it_doubles_the_action():
    batch = Batch({"action": Tensor.of([[1, -3]])})
    Scale().forward(batch)
    assert batch["action"].tolist() == [[2, -6]]
