"""The plain form of torch's objects: built-in networks, their tensors, and devices."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .names import MODULES, TAG, class_of, name_of

# What torch keeps in a module for itself, and may rename.
_BARE = {*vars(nn.Module()), "_compiled_call_impl"}
_HOOKS = [key for key in _BARE if key.endswith("_hooks")]


def flatten(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A built-in network as plain data. A user's module stays a module."""
    if isinstance(value, torch.device):
        return {TAG: "device", "name": str(value)}
    if not isinstance(value, nn.Module):
        return value
    if type(value).__module__.startswith("skdrift") and _is_built_in(value):
        return _flatten_module(value, convert, {})
    if any(map(parametrize.is_parametrized, value.modules())):
        return {TAG: "parametrized", "module": _without_properties(value)}
    return value


@torch.inference_mode(False)
def rebuild(name: str, fields: dict[str, Any]) -> Any:
    """The inverse. It calls no constructor, since those draw random weights."""
    if name == "device":
        return torch.device(fields["name"])
    if name == "buffer":
        values = torch.from_numpy(np.array(fields["values"], order="C"))
        return values.permute(np.argsort(fields["axes"]).tolist())
    if name == "parameter":
        return nn.Parameter(rebuild("buffer", fields), fields["trains"])
    if name == "parametrized":
        return _with_properties(fields["module"])
    module = object.__new__(class_of(name))
    nn.Module.__init__(module)
    vars(module).update(fields["attributes"])
    module._parameters.update(fields["parameters"])
    module._buffers.update(fields["buffers"])
    module._non_persistent_buffers_set.update(fields["transient"])
    module._modules.update(fields["children"])
    return module


def _is_built_in(module: nn.Module) -> bool:
    """Whether a user has added no layer or hook, nor a dtype that NumPy lacks."""
    tensors = *module.parameters(), *module.buffers()
    return all(
        name_of(layer) in MODULES and not any(vars(layer).get(key) for key in _HOOKS)
        for layer in module.modules()
    ) and all(tensor.dtype != torch.bfloat16 for tensor in tensors)


def _flatten_module(
    module: nn.Module, convert: Callable[[Any], Any], done: dict[int, Any]
) -> dict[str, Any]:
    def part(value: Any) -> Any:
        if not isinstance(value, Tensor | nn.Module):
            return convert(value)
        if id(value) not in done:  # Tied weights stay tied.
            done[id(value)] = (
                _flatten_tensor(value)
                if isinstance(value, Tensor)
                else _flatten_module(value, convert, done)
            )
        return done[id(value)]

    own = {key: value for key, value in vars(module).items() if key not in _BARE}
    groups: dict[str, Any] = {
        "attributes": {"training": module.training, **own},
        "parameters": module._parameters,
        "buffers": module._buffers,
        "children": module._modules,
    }
    return {
        TAG: name_of(module),
        "transient": sorted(module._non_persistent_buffers_set),
        **{g: {k: part(v) for k, v in items.items()} for g, items in groups.items()},
    }


def _flatten_tensor(tensor: Tensor) -> dict[str, Any]:
    """On the CPU, with its axes as in memory: channels last is faster for images."""
    strides, sizes = tensor.stride(), tensor.shape
    axes = sorted(range(tensor.ndim), key=lambda i: (-strides[i], -sizes[i]))
    fields = {"values": tensor.numpy(force=True).transpose(axes), "axes": axes}
    if isinstance(tensor, nn.Parameter):
        return {TAG: "parameter", "trains": tensor.requires_grad, **fields}
    return {TAG: "buffer", **fields}


def _without_properties(module: nn.Module) -> nn.Module:
    """A twin with the same tensors, whose layers have their classes of before.

    torch gives a parametrized layer a class of its own, which it refuses to pickle.
    """
    attributes = [value for layer in module.modules() for value in vars(layer).values()]
    kept = [*module.parameters(), *module.buffers(), *attributes]
    twin = copy.deepcopy(module, {id(t): t for t in kept if isinstance(t, Tensor)})
    for layer in filter(parametrize.is_parametrized, twin.modules()):
        layer.__class__ = parametrize.type_before_parametrizations(layer)
        hooks: Any = layer._load_state_dict_pre_hooks
        for key, hook in list(hooks.items()):  # weight_norm's is a local function.
            if "<locals>" in getattr(hook.hook, "__qualname__", ""):
                del hooks[key]
    return twin


def _with_properties(module: nn.Module) -> nn.Module:
    """Let torch parametrize a stand-in for each tensor, then put the real ones back."""
    for layer in list(filter(parametrize.is_parametrized, module.modules())):
        children = layer._modules.copy()
        real: Any = layer._modules.pop("parametrizations")
        for name in real:
            layer.register_buffer(name, torch.empty(0))
            parametrize.register_parametrization(
                layer, name, nn.Identity(), unsafe=True
            )
        layer._modules.clear()  # Their order is that of the weights.
        layer._modules.update(children)
    return module
