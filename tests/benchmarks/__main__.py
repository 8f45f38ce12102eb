"""`make bench`: the tables of docs/reference/benchmarks.md, in float64, on one thread.

Name sections to run only those: python tests/benchmarks eager growth compiled tools pytorch
"""

import importlib
import os
import platform
import sys
from importlib.metadata import version

# The libraries read these settings when they load.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
os.environ |= {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu"}
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

SECTIONS = ["eager", "growth", "compiled", "tools", "pytorch"]

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"There is no section {min(unknown)}. Choose from: {' '.join(SECTIONS)}")
libraries = ["numpy", "numba", "torch", "jax", "autograd", "micrograd"]
print(f"Python {platform.python_version()},", ", ".join(f"{x} {version(x)}" for x in libraries))
for name in sys.argv[1:] or SECTIONS:
    section = importlib.import_module(name)
    print(f"\n## {name}\n")
    print("|", " | ".join(section.COLUMNS), "|\n" + "|---" * len(section.COLUMNS) + "|")
    for benchmark in section.ALL:
        for cells in benchmark():
            print("|", " | ".join(cells), "|", flush=True)
