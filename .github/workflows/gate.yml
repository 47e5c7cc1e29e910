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
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      # What is checked out is the pull request, merged. Its first parent is the target branch.
      - run: ci/gate --base HEAD^1 --budget 600 --precision float32 --precision int16 --precision bfloat16 --precision int8
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: reports/local/gate
          overwrite: true
