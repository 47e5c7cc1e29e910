name: Gate

on: pull_request

# The summary goes on the job's page, which needs no right to write, so it works for forks.
permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # see ci.yml
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      # With the PyTorch that the project is tested with.
      - run: ci/nox -s gate --install-only
      - uses: ./
        with:
          python: .nox/gate/bin/python
          args: --budget 600 --precision float32 --precision int16 --precision bfloat16 --precision int8
          artifact-name: gate
