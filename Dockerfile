FROM ghcr.io/opentofu/opentofu:1.11.5-minimal AS tofu
FROM docker.io/cuelang/cue:0.16.1 AS cue

FROM docker.io/library/python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY src src
# py-rattler only fetches programs for the local cluster, and the image brings those that the operator runs.
RUN UV_PROJECT_ENVIRONMENT=/opt/trimtab uv sync --locked --no-default-groups --no-install-package py-rattler \
    --no-editable --compile-bytecode --no-cache --no-python-downloads

FROM docker.io/library/python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/tofu
COPY --from=cue /usr/bin/cue /usr/local/bin/cue
COPY --from=build /opt/trimtab /opt/trimtab
# Only /tmp is written to, so the root file system can be read-only.
ENV PATH=/opt/trimtab/bin:$PATH HOME=/tmp
USER 65534:65534
ENTRYPOINT ["tini", "--", "trimtab"]
CMD ["run"]
