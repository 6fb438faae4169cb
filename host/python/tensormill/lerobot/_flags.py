"""Tensormill's own flags, and the trainer's that it cannot honour."""

import re
from dataclasses import MISSING, dataclass, fields
from typing import Any, NoReturn

from .. import _native
from .._host import Host
from ..errors import UsageError

HELP = """\
Runs lerobot-train on Tensormill's loader. Beside that trainer's flags, it takes these:

  --tensormill.frame_cache=FOLDER      keep decoded frames for later epochs, ranks and runs
  --tensormill.frame_cache_bytes=SIZE  the most that the folder may hold (default: 100GB)
  --tensormill.memory_bytes=SIZE       the memory for fields and frames (default: a third)
  --tensormill.prefetch_bytes=SIZE     the batches that may wait (default: 256MB)
  --tensormill.strict=true             stop at each warning about the data
"""
_OWN = re.findall(r"--tensormill\.(\w+)", HELP)
_SWITCH = {"true": True, "false": False}

# The trainer or this package acts on these settings. Any other must keep its default.
_HONOURED = {
    "": """dataset env policy output_dir job_name resume seed cudnn_deterministic tf32 num_workers
        batch_size steps env_eval_freq log_freq eval_steps max_eval_samples save_checkpoint
        save_freq checkpoint_format use_policy_training_preset optimizer scheduler parallelism
        accelerator eval ema trackio peft job save_checkpoint_to_hub rename_map checkpoint_path""",
    # The trainer asks for uint8 whatever `return_uint8` says.
    "dataset.": """repo_id root subfolder episodes exclude_episodes image_transforms revision
        use_imagenet_stats return_uint8 depth_output_unit eval_split""",
    "dataset.image_transforms.": """enable backend gpu_compile gpu_chunk_size max_num_transforms
        random_order tfs""",
}
_REASONS = {
    "dataset.streaming": "Tensormill reads a dataset that is on this machine",
    "dataset.video_backend": "Tensormill decodes videos by itself",
    "dataset.video_decoder_cache_size": "Tensormill keeps its own decoders",
    "tolerance_s": "Tensormill finds each row's frame by itself",
    "prefetch_factor": "its counterpart is --tensormill.prefetch_bytes",
    "persistent_workers": "Tensormill's workers are threads",
    "dataloader_multiprocessing_context": "Tensormill's workers are threads",
    "reward_model": "only policies are trained on Tensormill",
    "sample_weighting": "it reads scores through LeRobot's own dataset",
}


@dataclass(frozen=True)
class Options:
    settings: dict[str, Any]
    """Arguments for a `Host`."""

    def host(self, workers: int) -> Host:
        # One thread is the caller's own, as it is for LeRobot with no workers.
        return Host(threads=max(workers, 2) if workers else 1, **self.settings)


def split_flags(arguments: list[str]) -> tuple[Options, list[str]]:
    """Tensormill's own options, and the arguments that are left for the trainer."""
    settings, others, remaining = {}, [], iter(arguments)
    for argument in remaining:
        if not argument.startswith("--tensormill"):
            others.append(argument)
            continue
        flag, has_value, text = argument.partition("=")
        name = flag.removeprefix("--tensormill.")
        if name not in _OWN:
            known = ", ".join(f"--tensormill.{name}" for name in _OWN)
            raise UsageError(f"there is no flag {flag}; choose from {known}")
        text = text if has_value else next(remaining, "")
        if not text or text.startswith("--"):
            raise UsageError(f"{flag} needs a value")
        settings[name] = _value(name, text)
    Host(**settings)
    return Options(settings), others


def _value(name: str, text: str) -> Any:
    if name == "frame_cache":
        return text
    is_switch = name == "strict"
    value = _SWITCH.get(text.lower()) if is_switch else _native.parse_bytes(text)
    if value is None:
        wanted = "true or false" if is_switch else "a size such as 20GB"
        raise UsageError(f"--tensormill.{name} is {wanted}, not {text!r}")
    return value


def refuse_unhonoured(config: Any) -> None:
    sections = config, config.dataset, config.dataset.image_transforms
    for (prefix, honoured), section in zip(_HONOURED.items(), sections, strict=True):
        for setting in (it for it in fields(section) if it.name not in honoured.split()):
            make = setting.default_factory
            default = setting.default if make is MISSING else make()
            if getattr(section, setting.name) != default:
                flag = prefix + setting.name
                reason = _REASONS.get(flag, "Tensormill has no counterpart to it")
                usual = "null" if default is None else str(default).lower()
                raise UsageError(
                    f"--{flag} cannot be honoured: {reason}. Leave it out, or if a saved "
                    f"configuration has it, pass --{flag}={usual}"
                )


def refuse_remote_job(_config: Any) -> NoReturn:
    raise UsageError("--job.target cannot be honoured: the job would run lerobot-train itself")
