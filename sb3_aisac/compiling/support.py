"""Whether this torch has the private names that compiling calls. Any release may drop one."""

from operator import attrgetter

import torch as th

UNREPEATABLE_TAGS = {"data_dependent_output", "dynamic_output_shape", "nondeterministic_seeded"}
TO_RECORD = (
    "utils._python_dispatch.TorchDispatchMode",
    "_fused_adam_",
    "Tag.inplace_view",
    *(f"Tag.{name}" for name in UNREPEATABLE_TAGS),
)
TO_LOAD = "_C._aoti.AOTIModelContainerRunnerCpu"


class BuildError(RuntimeError):
    """This machine cannot compile."""


def require_private_names(device: th.device) -> None:
    for name in (*TO_RECORD, TO_LOAD) if device.type == "cpu" else TO_RECORD:
        try:
            attrgetter(name)(th)
        except AttributeError as error:
            raise BuildError(f"torch {th.__version__} has no torch.{name}") from error
