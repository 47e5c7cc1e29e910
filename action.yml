name: rnnbench gate
description: Fail a change that makes a recurrent kernel wrong, less accurate or slower.

inputs:
  impl:
    description: >-
      The kernel, as module:NAME. Put spaces between several. By default, the `impl` setting of
      pyproject.toml.
  build:
    description: >-
      A shell command that builds the kernel in each side's copy. By default, each side's own
      `build` setting.
  base:
    description: >-
      The branch, tag or commit to compare with. By default, what the pull request, push or merge
      group started from.
  args:
    description: More options for `rnnbench gate`, quoted as in a shell, such as `--budget 600`.
  working-directory:
    description: The directory of the kernel's pyproject.toml. Other inputs' paths start there.
    default: .
  python:
    description: >-
      The Python that has the kernel's dependencies. By default, the job's python3, or a fresh one
      if that is older than 3.11. Nothing is installed into it.
  requirements:
    description: More arguments for `pip install`, such as `-r requirements.txt`.
  extras:
    description: Extras of rnnbench to install, such as `onnxruntime torch`.
  upload:
    description: Whether to upload the report as an artifact.
    default: "true"
  artifact-name:
    description: The artifact's name. By default, one that no other job or step has.

outputs:
  verdict:
    description: One of passed, wrong, slower, undecided, broken and usage.
    value: ${{ steps.gate.outputs.verdict }}
  exit-code:
    description: The gate's exit code. The action fails unless it is 0.
    value: ${{ steps.gate.outputs.exit-code }}
  base:
    description: The commit that the working tree was compared with.
    value: ${{ steps.gate.outputs.base }}
  report:
    description: The directory of summary.md, junit.xml and gate.json.
    value: ${{ steps.gate.outputs.report }}

# Inputs reach the scripts through the environment, where they stay text.
runs:
  using: composite
  steps:
    - id: python
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: bash "$GITHUB_ACTION_PATH/ci/action/find-python"

    - id: fresh-python
      if: ${{ !steps.python.outputs.path }}
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        update-environment: false # the job's later steps keep their own

    - id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        JOB_PYTHON: ${{ steps.python.outputs.path || steps.fresh-python.outputs.python-path }}
        INPUT_EXTRAS: ${{ inputs.extras }}
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
      run: exec "$JOB_PYTHON" "$GITHUB_ACTION_PATH/ci/action/install.py"

    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_IMPL: ${{ inputs.impl }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec "$GATE_PYTHON" "$GITHUB_ACTION_PATH/ci/action/gate.py"

    - id: upload
      if: ${{ !cancelled() && inputs.upload == 'true' && steps.gate.outputs.report }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name || steps.gate.outputs.unique-name }}
        path: ${{ steps.gate.outputs.report }}
