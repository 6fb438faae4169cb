"""The calls that a PyTorch module makes, found on the meta device."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import UsageError
from ._calls import ModuleCall

# Profiles know these by name, so they are not broken into the operators that implement them.
WHOLE = {"linear", "matmul", "scaled_dot_product_attention", "layer_norm", "rms_norm", "softmax"}
WHOLE |= {"conv1d", "conv2d", "conv3d"}
# Their other arguments change no cost.
BY_SHAPES = {"embedding", "addmm", "baddbmm", "_to_copy", "copy_", "fill_", "native_layer_norm"}
# These allocate or rename, though their schemas do not say so.
FREE = {"_unsafe_view", "empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FREE |= {"unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk", "lift_fresh"}
# Models branch on masks and positions, so values up to this size are computed as well.
MOST_KNOWN_ELEMENTS = 1 << 22


def trace(model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[ModuleCall]:
    """Runs a copy without weights, so that neither the model nor its inputs change."""
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"a model is a torch.nn.Module, not {type(model).__name__}")
    model = getattr(model, "_orig_mod", model)  # What torch.compile has wrapped.
    recorder = _Recorder()
    with unset_fake_temporarily(), torch.inference_mode():
        try:
            held = [*model.parameters(), *model.buffers(), *tree_leaves([inputs, keywords])]
            held += [value for module in model.modules() for value in vars(module).values()]
            stand_ins = {
                id(it): recorder.on_meta(it) for it in held if isinstance(it, torch.Tensor)
            }
            recorder.weights = {
                stand_ins[id(it)].untyped_storage()._cdata for it in model.parameters()
            }
            model, inputs, keywords = copy.deepcopy((model, inputs, keywords), stand_ins)
            for name, module in model.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):
                    module.register_forward_pre_hook(partial(recorder.enter, name))
                    module.register_forward_hook(recorder.leave, always_call=True)
            with recorder:
                model(*inputs, **keywords)
        except (RuntimeError, TypeError, NotImplementedError) as error:
            where = recorder.failed_in or type(model).__name__
            raise UsageError(f"{where} cannot be traced without its weights: {error}") from error
    return recorder.calls


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[ModuleCall] = []
        self.modules = [""]
        self.failed_in = ""
        self.weights: set[int] = set()
        self.values: Any = WeakIdKeyDictionary()

    def enter(self, name: str, *_: object) -> None:
        self.modules.append(name)

    def leave(self, *_: object) -> None:
        self.modules.pop()

    def on_meta(self, tensor: torch.Tensor) -> torch.Tensor:
        is_real = not tensor.is_meta and not isinstance(tensor, FakeTensor)
        meta = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        is_data = isinstance(tensor, torch.nn.Parameter) or tensor.is_floating_point()
        if is_real and (not is_data or tensor.dim() == 0) and tensor.numel() <= MOST_KNOWN_ELEMENTS:
            self.values[meta] = tensor.detach().to("cpu", copy=True)
        return meta

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._dispatch(func, args, kwargs or {})
        except Exception:
            self.failed_in = self.modules[-1]
            raise

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        # Not `decompose`, whose Python versions make copies that a real run does not.
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if name not in WHOLE and torch._C._dispatch_has_kernel_for_dispatch_key(
            func.name(), composite
        ):
            with self:
                return func._op_dk(composite, *args, **kwargs)
        args, kwargs = tree_map_only(
            torch.Tensor, lambda it: it if it.is_meta else self.on_meta(it), (args, kwargs)
        )
        if name == "index":
            args = (args[0], [it for index in args[1] for it in self._as_positions(index)])
        tensors = _tensors((args, kwargs))
        is_known = all(tensor in self.values for tensor in tensors)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": torch.device("meta")}
        if is_known and name in ("_local_scalar_dense", "equal"):
            return self._compute(func, args, kwargs)
        if is_known and torch.Tag.dynamic_output_shape in func.tags:
            result = tree_map_only(torch.Tensor, self.on_meta, self._compute(func, args, kwargs))
        else:
            result = func(*args, **kwargs)
            if name == "scaled_dot_product_attention" and result.shape == args[0].shape:
                # Fused kernels keep the queries' layout, which spares the model a copy.
                result = torch.empty_like(args[0])
            self._follow(func, args, kwargs, result, is_known)
        is_moved = name == "_to_copy" and "device" in kwargs and result.dtype == args[0].dtype
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        if _tensors(result) and not (is_view or is_moved or name in FREE):
            self._record(func, args, kwargs, result)
        return result

    def _as_positions(self, index: torch.Tensor | None) -> Sequence[torch.Tensor | None]:
        """The shape of what a mask selects follows from the mask's values."""
        if index is None or index.dtype != torch.bool or index not in self.values:
            return [index]
        return [self.on_meta(it) for it in self.values[index].nonzero(as_tuple=True)]

    def _compute(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, self.values.__getitem__, (args, kwargs))
        return func(*args, **({**kwargs, "device": "cpu"} if "device" in kwargs else kwargs))

    def _follow(self, func: Any, args: Any, kwargs: Any, result: Any, is_known: bool) -> None:
        """Keeps the known values up to date."""
        outputs = _tensors(result)
        is_arbitrary = torch.Tag.nondeterministic_seeded in func.tags or "empty" in func.__name__
        is_small = all(it.numel() <= MOST_KNOWN_ELEMENTS for it in outputs)
        if is_known and is_small and not is_arbitrary:
            for meta, value in zip(
                outputs, _tensors(self._compute(func, args, kwargs)), strict=True
            ):
                self.values[meta] = value
        elif func._schema.is_mutable:
            written = {it.untyped_storage()._cdata for it in outputs}
            for meta in [it for it in self.values if it.untyped_storage()._cdata in written]:
                del self.values[meta]

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        # Later operators may change a tensor's shape in place.
        replay = tree_map_only(torch.Tensor, torch.detach, (args, kwargs))
        operands, keys = _tensors(replay), {}
        if func.overloadpacket is torch.ops.aten.scaled_dot_product_attention:
            given = (
                dict(zip((it.name for it in func._schema.arguments), args, strict=False)) | kwargs
            )
            operands = [it if it.dim() > 3 else it.unsqueeze(-3) for it in operands[:3]]
            # Under any other mask, a kernel still computes every pair.
            keys = {"window": "0"} | ({} if given.get("is_causal") else {"causal": "False"})
        elif func.__name__.startswith("conv"):
            keys = {"stride": str(list(args[3]) if len(args) > 3 else 1)}
        elif not operands:
            operands = _tensors(result)
        elif (
            func.overloadpacket.__name__ not in WHOLE | BY_SHAPES
            and torch.Tag.pointwise not in func.tags
        ):
            # A kernel's size or a scale decides the cost as much as the operands do.
            numbers = [it for it in tree_leaves((args, kwargs)) if isinstance(it, int | float)]
            keys = {"arguments": str(numbers)} if numbers else {}
        is_weight = [it.untyped_storage()._cdata in self.weights for it in _tensors(replay)]
        out = tree_map_only(torch.Tensor, torch.detach, result)
        self.calls.append(
            ModuleCall(func, operands, keys, out, self.modules[-1], replay, is_weight)
        )


def _tensors(values: Any) -> list[torch.Tensor]:
    return [it for it in tree_leaves(values) if isinstance(it, torch.Tensor)]
