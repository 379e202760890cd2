name: superagent prove
description: Shows that a pull request's test fails without it and passes with it, and that nothing else breaks.
branding:
  icon: check-circle
  color: green

inputs:
  required:
    description: Whether the job fails unless the change is proven. If "false", the verdict is only shown.
    default: "true"

outputs:
  proven:
    description: '"true" or "false".'
    value: ${{ steps.prove.outputs.proven }}
  report:
    description: The path of a file with the verdict in Markdown.
    value: ${{ steps.prove.outputs.report }}

runs:
  using: composite
  steps:
    # Other events, such as pull_request_target, would give a stranger's code the repository's secrets and caches.
    - if: github.event_name != 'pull_request'
      shell: bash
      run: echo "::error::Run this action on the event pull_request." && exit 2

    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install superagent
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/superagent"
        "$RUNNER_TEMP/superagent/bin/pip" install --quiet --constraint constraints.txt .

    - uses: actions/checkout@v4
      with:
        fetch-depth: 0
        persist-credentials: false

    # This step runs the pull request's code. It has no token, neither in a variable nor in the checkout.
    - id: prove
      name: Prove the change
      shell: bash
      env:
        BASE: ${{ github.event.pull_request.base.sha }}
        HEAD: ${{ github.event.pull_request.head.sha }}
        REQUIRED: ${{ inputs.required }}
        CONFINEMENT: ${{ runner.environment == 'github-hosted' && '--no-sandbox' || '' }}
      run: |
        report=$RUNNER_TEMP/proof.md
        code=0
        "$RUNNER_TEMP/superagent/bin/superagent" prove --base "$BASE" --head "$HEAD" --markdown $CONFINEMENT > "$report" || code=$?
        tee -a "$GITHUB_STEP_SUMMARY" < "$report"
        echo "report=$report" >> "$GITHUB_OUTPUT"
        echo "proven=$([ "$code" = 0 ] && echo true || echo false)" >> "$GITHUB_OUTPUT"
        [ "$REQUIRED" = false ] || exit "$code"
