# Puts the daemon on a team's own CI image, so that Workers have its toolchains. The image needs apt.
ARG CI_IMAGE=python:3.12-bookworm

FROM python:3.12-slim-bookworm AS daemon
COPY pyproject.toml constraints.txt README.md LICENSE /tmp/superagent/
COPY src /tmp/superagent/src
# The daemon brings a Python of its own, which needs nothing of the CI image but its C library.
ENV UV_PYTHON_INSTALL_DIR=/opt/superagent/python
RUN pip install --no-cache-dir --constraint /tmp/superagent/constraints.txt uv \
    && uv venv --managed-python --python 3.12 /opt/superagent/venv \
    && uv pip install --python /opt/superagent/venv --constraint /tmp/superagent/constraints.txt /tmp/superagent

FROM ${CI_IMAGE}
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash bubblewrap ca-certificates git git-lfs skopeo umoci \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home superagent
COPY --from=daemon /opt/superagent /opt/superagent

USER superagent
WORKDIR /home/superagent
ENTRYPOINT ["/opt/superagent/venv/bin/superagent"]
