name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash # with pipefail

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      rows: ${{ steps.matrix.outputs.rows }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: matrix
        run: ci/matrix list | sed 's/^/rows=/' >>"$GITHUB_OUTPUT"
        env:
          # The label of a runner with an NVIDIA GPU, if there is one. Forks do without it.
          GPU_RUNNER: ${{ !github.event.pull_request.head.repo.fork && vars.GPU_RUNNER || '' }}

  session:
    name: ${{ matrix.session }} (${{ matrix.machine }})
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.rows) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: ci/system-packages clang
        if: matrix.machine != 'gpu'
      - run: ci/system-packages chromium
        if: matrix.session == 'browser'
      - run: ci/matrix run "$MACHINE" "$SESSION"
        env:
          MACHINE: ${{ matrix.machine }}
          SESSION: ${{ matrix.session }}
          # pip prefers PyTorch's `+cpu` build to PyPI's, which brings gigabytes of CUDA.
          PIP_EXTRA_INDEX_URL: ${{ matrix.machine != 'gpu' && 'https://download.pytorch.org/whl/cpu' || '' }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: session-${{ strategy.job-index }}
          path: reports/local
          overwrite: true

  # The one job to require in a branch's rules.
  required:
    needs: [plan, session]
    if: always() # GitHub counts a skipped job as passed
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: session-*
          path: reports/local
          merge-multiple: true
      - run: ci/matrix verify "$ROWS" | tee -a "$GITHUB_STEP_SUMMARY"
        env:
          ROWS: ${{ needs.plan.outputs.rows }}
