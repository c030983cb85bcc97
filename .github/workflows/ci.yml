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
          python-version: "3.11" # the tests compare with DGL 1.1.3, which has no later build
      - run: .ci/run
        env:
          # PyTorch's CPU build is gigabytes smaller than the one on PyPI.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
