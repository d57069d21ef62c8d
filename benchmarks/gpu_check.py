"""Checks the real training path on this machine, on every backend that is installed, as `merf-lite doctor --test` does.

    python benchmarks/gpu_check.py           a random-weight model of Qwen2.5-1.5B's shape, on the GPU
    python benchmarks/gpu_check.py --tiny    the same checks on a tiny model, on the GPU or the CPU

On a CPU, Unsloth and vLLM run as in the tests, with the CPU posing as a card. `make test` installs them for that.
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from merf_lite.engine.commands.gpu_check import Case, cases_for, describe, run_cases  # noqa: E402
from merf_lite.engine.hardware import find_gpu  # noqa: E402
from tests import posing  # noqa: E402


def posed_cases() -> list[Case]:
    t4, rtx = posing.environment("T4"), posing.environment("RTX 4090")
    return [
        Case("unsloth", "float16", environment=t4),
        Case("unsloth+vllm", "bfloat16", environment=rtx),
        Case("unsloth+vllm", "float16", prequantized=True, environment=t4),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="use a tiny model")
    parser.add_argument("--only", action="append", metavar="CASE", help="run one case, such as unsloth:float16")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()

    gpu = find_gpu()
    if not gpu and not options.tiny:
        parser.error("torch sees no GPU. Add --tiny to run the checks on the CPU.")
    cases = {str(case): case for case in cases_for(gpu) + (posed_cases() if not gpu and posing.is_installed() else [])}
    if unknown := set(options.only or []) - cases.keys():
        parser.error(f"{', '.join(unknown)} cannot run here. Choose from: {', '.join(cases)}.")

    device, progress = gpu.name if gpu else "CPU", sys.stderr if options.json else sys.stdout
    print(f"{device}, with a random model of {'tiny' if options.tiny else 'Qwen2.5-1.5B'} shape", file=progress)
    results = []
    for result in run_cases([cases[name] for name in options.only or cases], options.tiny):
        results.append(result)
        print(describe(result), file=progress, flush=True)
    if options.json:
        print(json.dumps({"device": device, "cases": results}, indent=2))
    return 0 if all(result["ok"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
