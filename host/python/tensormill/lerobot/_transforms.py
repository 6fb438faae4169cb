"""The trainer's image transforms as the step `jitter`."""

from typing import Any

from .._options import Transform
from ..errors import UsageError

_KEYS = {
    "Identity": (),
    "ColorJitter": ("brightness", "contrast", "saturation", "hue"),
    "SharpnessJitter": ("sharpness",),
    "RandomAffine": ("degrees", "translate", "scale"),
}


def steps_for(settings: Any, cameras: list[str]) -> list[Transform]:
    """With the backend `gpu`, the trainer transforms each batch by itself."""
    if not settings.enable or settings.backend != "dataloader" or not cameras:
        return []
    choices = [_choice(name, it) for name, it in settings.tfs.items() if it.weight > 0]
    draws = {"count": settings.max_num_transforms, "random_order": settings.random_order}
    return [Transform("jitter", {"fields": cameras, "choices": choices} | draws)]


def _choice(name: str, transform: Any) -> dict[str, Any]:
    given = {key: value for key, value in transform.kwargs.items() if value is not None}
    unknown = sorted(given.keys() - set(_KEYS.get(transform.type, ())))
    if transform.type not in _KEYS or unknown:
        what = f"{transform.type}'s {unknown[0]}" if transform.type in _KEYS else transform.type
        raise UsageError(
            f"--dataset.image_transforms.tfs cannot be honoured: '{name}' uses {what}, which "
            "Tensormill lacks. With --dataset.image_transforms.backend=gpu, LeRobot runs it"
        )
    adjustments = {"affine": given} if transform.type == "RandomAffine" else given
    return {"weight": transform.weight} | adjustments
