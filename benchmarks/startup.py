"""How long the command takes to start: with nothing compiled, and again with the caches that this leaves."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 5
# Keras imports TensorFlow wherever it is installed, whatever the backend. A JAX user does not have it.
WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None"


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        settings = {"NUMBA_CACHE_DIR": f"{empty}/kernels", "JAX_COMPILATION_CACHE_DIR": f"{empty}/xla"}

        def timed(code: str) -> float:
            start = time.perf_counter()
            command = [sys.executable, "-c", f"{WITHOUT_TENSORFLOW}; {code}"]
            environment = os.environ | settings | {"KERAS_BACKEND": "jax"}
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - start

        def gat(arguments: str) -> float:
            return timed(f"from gat import cli; cli.main({arguments.split()})")

        times = {"gat --help": gat("--help"), "gat cora --epochs 1, cold": gat("cora --epochs 1")}
        rounds = [(timed("import keras"), gat("cora --epochs 1")) for _ in range(ROUNDS)]
        times["import keras"], times["gat cora --epochs 1, warm"] = map(statistics.median, zip(*rounds, strict=True))
        times["gat cora, warm"] = gat("cora")
    for label, seconds in times.items():
        print(f"{label:<28} {seconds:5.1f} s {seconds / times['import keras']:5.2f}× the import")


if __name__ == "__main__":
    main()
