# One image for the command and for every Ray node, so that their versions agree.
# From the checkout: docker build -f deploy/Dockerfile -t gauntlet-farm .

# hdrhistogram has no wheel for Linux on arm64. The full image has a compiler.
FROM python:3.11 AS build
COPY . /src
RUN pip wheel --no-cache-dir --wheel-dir /wheels --constraint /src/requirements.lock "/src[otlp]" "ray[default]"

FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,from=build,source=/wheels,target=/wheels pip install --no-cache-dir --no-index /wheels/*.whl

RUN useradd --create-home --uid 1000 farm
USER 1000
WORKDIR /home/farm

# Without this file, Ray probes cloud metadata addresses even with usage statistics off.
RUN echo '{}' > ray_bootstrap_config.yaml
# Ray would run actors at low priority, which shows up as latency.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0

CMD ["gauntlet-farm", "--help"]
