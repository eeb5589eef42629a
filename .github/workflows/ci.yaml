name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The local cluster's programs are Debian 12's packages. Its node needs root, the host's cgroups,
    # and a folder that is not on an overlay.
    container:
      image: python:3.11-bookworm
      options: --privileged --init --cgroupns=host --volume /tmp
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests run an earlier release
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag trimtab:local .
      - name: Run its programs
        run: |
          docker run --rm --read-only trimtab:local --version
          docker run --rm --read-only --entrypoint sh trimtab:local -ec 'tofu version; cue version; git version; ssh -V'

  publish:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Package the chart, if the tag is the version
        run: python3 -m tools.release "$GITHUB_REF_NAME" "$IMAGE" dist
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Publish the image, and then the chart that names it
        run: |
          docker build --tag "$IMAGE:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"
          helm push dist/trimtab-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
