"""LeRobot's trainer on Tensormill's loader. Run it as `python -m tensormill.lerobot`."""
