name: Publish

# In the repository's settings, the source of Pages must be "GitHub Actions".
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: ci/nox -s peers
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # see ci.yml
      # A run that found faults is published too.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results
          path: reports/local/results.json
          if-no-files-found: error
          overwrite: true

  # In no concurrency group: GitHub drops all but one of a group's waiting jobs, and so their runs.
  add:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: results
          path: reports/local
      - run: ci/nox -s publish -- reports/local/results.json --push origin

  # One at a time, each from the branch as it is by then, so an old site never replaces a newer one.
  deploy:
    needs: add
    if: ${{ !cancelled() && needs.add.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: git branch rnnbench-results origin/rnnbench-results
      - run: ci/nox -s publish -- --out reports/local/site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: reports/local/site
      - id: pages
        uses: actions/deploy-pages@v5
