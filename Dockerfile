# An image for `headrace submit --to kubernetes`. Build your own on it: see docs/clusters.md.
FROM python:3.11-slim

ARG EXTRAS=cloud,distributed
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m pip install --no-cache-dir "/source[$EXTRAS]" && headrace --version

WORKDIR /job
CMD ["headrace", "--help"]
