FROM python:3.12-slim
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /tmp/demur/
COPY src /tmp/demur/src
RUN pip install --no-cache-dir "/tmp/demur[serve,postgres]" && rm -rf /tmp/demur
ENV NUMBA_CACHE_DIR=/var/cache/demur MPLCONFIGDIR=/tmp
RUN demur compile && chmod -R a+rX /var/cache/demur
USER nobody
ENTRYPOINT ["demur"]
