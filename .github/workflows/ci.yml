name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          # The last is the default. The tests compare with DGL 1.1.3, which has no build for a later Python.
          python-version: |
            3.13
            3.11
      - run: .ci/run
        env:
          # PyTorch's CPU build is gigabytes smaller than the one on PyPI.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  # The README's two commands, on the other systems that users have. GitHub's macOS runs on ARM.
  readme:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install . && python closeness.py
      - run: pip install -e ".[test]" && pytest
