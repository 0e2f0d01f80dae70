"""
Adds sb3-aisac's algorithms to rl-zoo3 as soon as ``rl_zoo3`` is imported.

The zoo reads its ``--algo`` choices before it imports any plugin, so only an import hook reaches its
stock commands. A ``.pth`` file imports this module when Python starts; it imports nothing heavy until
the zoo is. Set ``SB3_AISAC_NO_HOOK=1`` to switch it off.
"""

import os
import sys

# Importing typing would slow every start of Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _register() -> None:
    try:
        from sb3_aisac import register

        register()
    except Exception as error:
        # The zoo's own algorithms must keep working, whatever is wrong with ours.
        print(f"sb3-aisac could not add its algorithms to rl-zoo3: {error!r}", file=sys.stderr)


class ZooFinder:
    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "rl_zoo3" or self.searching:
            return None
        from importlib.util import find_spec

        # find_spec asks every finder, this one included.
        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name:
                _register()

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


if os.environ.get("SB3_AISAC_NO_HOOK", "0") in ("", "0"):
    sys.meta_path.insert(0, ZooFinder())
