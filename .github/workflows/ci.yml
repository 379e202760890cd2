name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Let bubblewrap make namespaces, as doctor advises
        run: |
          sudo install -m644 src/superagent/machine/bwrap.apparmor /etc/apparmor.d/superagent-bwrap
          sudo apparmor_parser -r /etc/apparmor.d/superagent-bwrap
      - run: .ci/run

  macos-sandbox:
    runs-on: macos-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make .venv/ready-dev
      - run: .venv/bin/pytest tests/machine/test_any_sandbox.py

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag superagent . && docker run --rm superagent --help
      - name: A runner on a Node image
        run: |
          docker build --tag runner --file deploy/runner.Dockerfile --build-arg CI_IMAGE=node:22-bookworm .
          docker run --rm runner daemon --help
          docker run --rm --entrypoint node runner --version
      - name: The runner's sandbox works once the host is prepared as compose.yaml says
        run: |
          sudo install -m644 src/superagent/machine/bwrap.apparmor /etc/apparmor.d/superagent-bwrap
          sudo apparmor_parser -r /etc/apparmor.d/superagent-bwrap
          docker run --rm --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
            --security-opt systempaths=unconfined --entrypoint /opt/superagent/venv/bin/python runner \
            -c 'from superagent.machine.sandbox import find_sandbox; find_sandbox("give up")'
