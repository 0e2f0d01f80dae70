"""Opening the files of earlier releases. Their pickles name classes by where they were then."""

import base64
import io
import pickle
from collections.abc import Container
from types import SimpleNamespace
from typing import Any

import torch as th
from stable_baselines3.common.utils import get_device

MOVED_MODULES = {
    "sb3_aisac.aisac.normalization": "sb3_aisac.networks.normalization",
    "sb3_aisac.common.behavior": "sb3_aisac.behavior.rule",
    "sb3_aisac.common.buffers": "sb3_aisac.replay.buffer",
}
FORMAT_1_POLICY = {"n_bins": 0, "scales_features": False}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("sb3_aisac.common.buffers", "_blank_buffer"):
            # Format 1 saved another's buffer as a subclass, of which only the density columns remain.
            return object.__new__
        return super().find_class(MOVED_MODULES.get(module, module), name)


# What torch.load takes in place of the pickle module.
READER = SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=pickle.load)


def pickles(attributes: dict[str, Any]) -> dict[str, bytes]:
    return {
        name: base64.b64decode(value[":serialized:"])
        for name, value in attributes.items()
        if isinstance(value, dict) and ":serialized:" in value
    }


def migrated_attributes(attributes: dict[str, Any], replaced: Container[str]) -> dict[str, Any]:
    """Those of a checkpoint's attributes that SB3's own unpickling would not find."""
    return {
        name: Unpickler(io.BytesIO(data)).load()
        for name, data in pickles(attributes).items()
        if name not in replaced and any(module.encode() in data for module in MOVED_MODULES)
    }


def added_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint must gain to be built as it was."""
    if attributes["aisac_format"] != {"algorithm": "AISAC", "version": 1}:
        return {}
    # Naming one of SB3's own classes used to give AISAC's buffer.
    is_stock = (attributes["replay_buffer_class"] or {}).get("__module__") == "stable_baselines3.common.buffers"
    added = {"_saved_policy_kwargs": FORMAT_1_POLICY, "acting_share": 1.0, "actor_tau": 1.0}
    return added | ({"replay_buffer_class": None} if is_stock else {})


def migrate_weights(saved: dict[str, th.Tensor], own: dict[str, th.Tensor]) -> dict[str, th.Tensor]:
    """Format 1 has no offset for the values, and no mark of untrained weights. Its policy has ``experience``."""
    if any(name.endswith("initial_size") for name in saved):
        return saved
    added = {name: th.zeros_like(value) for name, value in own.items() if name.endswith(("initial_size", "value_offset"))}
    is_whole = (own.keys() - added.keys()) <= saved.keys()
    return {name: value for name, value in saved.items() if name != "experience"} | (added if is_whole else {})


def read_module(module_class: Any, path: str, device: th.device | str) -> Any:
    """A policy or an actor that was saved alone."""
    saved = th.load(path, get_device(device), READER, weights_only=False)
    module = module_class(**saved["data"], **(FORMAT_1_POLICY if "experience" in saved["state_dict"] else {}))
    module.load_state_dict(saved["state_dict"])
    return module.to(get_device(device))
