"""Python runs this as it starts. It applies each shim when its module is imported, and imports nothing slow itself."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder

from tests.posing import UNSLOTH_SITE, VLLM_SITE

_SHIMS = {"merf_lite.engine.hardware": "around_hardware", "unsloth": "around_unsloth", "vllm": "around_vllm"}


class _Shimming:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _SHIMS or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module

        def shimmed(module):
            with getattr(import_module("tests.posing.shims"), _SHIMS[name])(module):
                execute(module)

        spec.loader.exec_module = shimmed
        return spec


sys.path += [str(UNSLOTH_SITE), str(VLLM_SITE)]
sys.meta_path.insert(0, _Shimming)
# vLLM would look for a cluster, and Ray asks cloud metadata addresses.
sys.modules["ray"] = None
