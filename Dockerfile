# docker build --build-arg ACCELERATOR=tpu (or cuda) --tag gemma-keras .
# On GPUs: docker run --gpus=all --shm-size=1g gemma-keras COMMAND
FROM python:3.13-slim

ARG ACCELERATOR=tpu
# Unbuffered, so that a job's log is up to date. Google Cloud mounts the GPU's driver in /usr/local/nvidia.
ENV PYTHONUNBUFFERED=1 LD_LIBRARY_PATH=/usr/local/nvidia/lib64

WORKDIR /app
COPY pyproject.toml README.md LICENSE ./
COPY gemma_keras gemma_keras
# pip only warns about an extra that does not exist, and the job would then train on the CPU.
RUN case "$ACCELERATOR" in tpu | cuda) ;; *) echo "ACCELERATOR must be tpu or cuda." >&2; exit 1 ;; esac \
    && pip install --no-cache-dir ".[$ACCELERATOR]"
# Last, so that a changed recipe installs nothing anew.
COPY flags flags

ENTRYPOINT ["gemma-keras"]
