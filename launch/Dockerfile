# From the root of the checkout:
#   docker build -f launch/Dockerfile -t jcxr .
#   docker build -f launch/Dockerfile -t jcxr:cuda --build-arg EXTRA=cuda .
#   docker run --rm --user "$(id -u)" -v "$PWD:/films" jcxr predict film.dcm --out results
# JAX's wheels bring CUDA's libraries. The host needs only NVIDIA's driver, and `--gpus all`.
FROM python:3.14-slim

# As process 1, Python would ignore SIGTERM whenever it is not training.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRA=""
# pyjpegls, which highdicom needs, has no wheel for this Python.
RUN --mount=type=bind,target=/source apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && pip install --no-cache-dir "/source${EXTRA:+[$EXTRA]}" \
    && apt-get purge -y --auto-remove g++ \
    && rm -rf /var/lib/apt/lists/*

# GKE mounts NVIDIA's driver there, and leaves it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# Any user may write there, so `--user` keeps the caches working.
ENV HOME=/tmp
USER 1000
WORKDIR /films
ENTRYPOINT ["tini", "--", "jcxr"]
CMD ["--help"]
