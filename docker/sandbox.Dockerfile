# Common tools for `opendot -p ... --sandbox --sandbox-image opendot-sandbox`. opendot stays on the host, and
# chooses the container's user. Build from the repository's root:
#   docker build -f docker/sandbox.Dockerfile -t opendot-sandbox .
ARG BASE=python:3.12-slim

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential ca-certificates curl file git jq nodejs npm patch procps ripgrep sqlite3 unzip zip \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/tools && /opt/tools/bin/pip install --no-cache-dir pytest uv
# Your own git settings stay on the host, and git makes no commit without a name.
RUN git config --system user.name opendot && git config --system user.email opendot@localhost
ENV PATH=/opt/tools/bin:${PATH}
