# opendot itself, run as an ordinary user. Build from the repository's root:
#   docker build -f docker/Dockerfile --build-arg UID=$(id -u) -t opendot .
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ARG EXTRAS=all
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /opt/opendot && /opt/opendot/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM ${BASE}
# Your own id, so that the files it writes to a mounted project are yours.
ARG UID=1000
RUN test "${UID}" != 0 || { echo "UID must be that of an ordinary user." >&2; exit 1; }
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --non-unique --uid "${UID}" opendot \
    && install -d -o opendot -m 700 /home/opendot/.opendot \
    && install -d -o opendot /workspace \
    && ln -s /opt/opendot/bin/opendot /usr/local/bin/opendot
COPY --from=build /opt/opendot /opt/opendot
ENV LANG=C.UTF-8
USER opendot
WORKDIR /workspace
ENTRYPOINT ["opendot"]
