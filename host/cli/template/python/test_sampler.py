from plugin.sampler import Planner
from wit_world.exports.sampler import Window


def test_no_window_crosses_an_episodes_end():
    planner = Planner({"episodes": None, "pad": "none"}, [3, 4, 7], [Window("action", [0, 1])])
    assert planner.plan_samples([0, 1, 2, 3]).ids == [0, 1, 4, 5]
