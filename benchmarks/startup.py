"""How long the command takes to start: with nothing compiled, and again with the caches that this leaves."""

import os
import subprocess
import sys
import tempfile
import time


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": f"{empty}/numba", "JAX_COMPILATION_CACHE_DIR": f"{empty}/xla"}
        for command, state in (
            ("--help", ""),
            ("cora --epochs 1", "cold"),
            ("cora --epochs 1", "warm"),
            ("cora", "warm"),
        ):
            start = time.perf_counter()
            arguments = [sys.executable, "-m", "gat", *command.split()]
            subprocess.run(arguments, env=os.environ | caches, check=True, stdout=subprocess.DEVNULL)
            print(f"gat {command:<16} {state:<5} {time.perf_counter() - start:5.1f} s")


if __name__ == "__main__":
    main()
