name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # nvcc needs no GPU, and without it the tests that build the extension would be skipped.
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 30
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - run: apt-get update && apt-get install --yes git make python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: .ci/run

  wheels:
    runs-on: ubuntu-24.04
    # A wheel runs on the C library that it was built with, or a newer one.
    container: nvidia/cuda:13.0.0-devel-ubuntu22.04
    strategy:
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv build --python "$PYTHON"
        env:
          PYTHON: ${{ matrix.python }}
      - name: Check that the wheel holds the extension
        run: uv run --no-project python -m zipfile --list dist/*.whl | grep 'complextorch_fast/_C\.'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.python }}
          path: dist/
