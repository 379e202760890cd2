name: superagent backlog
description: Gives each open bug report a verdict that rests on a run, and skips those that have not changed.
branding:
  icon: list
  color: green

inputs:
  label:
    description: Only the issues with this label.
    default: ""
  budget:
    description: The most that one run may spend, in US dollars.
    default: "5"
  publish:
    description: If "true", each issue gets its verdict as one comment, and a ready fix gets its pull request.
    default: "false"
  token:
    description: The token that reads the issues and, to publish, writes comments and pull requests.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    # The job holds a token and a model key, and strangers' words steer the Workers, so the sandbox is not optional.
    - name: Install superagent and its sandbox
      shell: bash
      working-directory: ${{ github.action_path }}/..
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/superagent"
        "$RUNNER_TEMP/superagent/bin/pip" install --quiet --constraint constraints.txt .
        command -v bwrap || { sudo apt-get update -qq && sudo apt-get install -qq bubblewrap; }
        if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2> /dev/null)" = 1 ]; then
          sudo apparmor_parser -r src/superagent/machine/bwrap.apparmor
        fi

    - uses: actions/checkout@v4
      with:
        persist-credentials: false

    - uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/backlog/superagent.db*
        key: superagent-backlog-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: superagent-backlog-

    - name: Go through the backlog
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        SUPERAGENT_SERVER__STATE_DIR: ${{ runner.temp }}/backlog
        LABEL: ${{ inputs.label }}
        BUDGET: ${{ inputs.budget }}
        PUBLISH: ${{ inputs.publish }}
      run: |
        page=$RUNNER_TEMP/backlog.md
        options=(--label "$LABEL" --budget "$BUDGET" --page "$page")
        [ "$PUBLISH" != true ] || options+=(--publish)
        code=0
        # The table quotes issues, and a runner obeys the commands that it finds in a log.
        "$RUNNER_TEMP/superagent/bin/superagent" backlog "${options[@]}" > /dev/null || code=$?
        [ ! -f "$page" ] || cat "$page" >> "$GITHUB_STEP_SUMMARY"
        exit "$code"

    - if: always()
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/backlog/superagent.db*
        key: superagent-backlog-${{ github.run_id }}-${{ github.run_attempt }}
