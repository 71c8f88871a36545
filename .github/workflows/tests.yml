# NOT YET RUN: this workflow has been checked with actionlint, but GitHub has never run it.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, python: "3.11", extras: "numba==0.62.*" }
          - { system: ubuntu-24.04-arm, python: "3.13" }
          - { system: windows-2025, python: "3.13" }
          - { system: macos-15, python: "3.13" }
          - { system: macos-15-intel, python: "3.12" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python tools/run.py --extras "lab dev ${{ matrix.extras }}" test
