# Pictrace is MIT. The image also holds pillow-heif, whose wheels are GPL-2.
FROM python:3.15-slim AS base
ENV VIRTUAL_ENV=/opt/pictrace NUMBA_CACHE_DIR=/opt/kernels
COPY scripts/container-entry /usr/local/bin/pictrace

FROM base AS build
RUN python -m venv --without-pip $VIRTUAL_ENV
COPY requirements/cluster.txt /source/requirements/
RUN pip --python $VIRTUAL_ENV install --require-hashes -r /source/requirements/cluster.txt
COPY . /source
RUN pip --python $VIRTUAL_ENV install --no-deps /source
# Compile the kernels for any processor, and again for those with AVX2 if this one has it.
# numba only reads a cache that it could write to, and the image may be run as any user.
RUN set -e; for cpu in generic ""; do \
        : >/tmp/log; \
        NUMBA_CPU_NAME=$cpu pictrace serve --data /tmp/store --port 0 >/tmp/log 2>&1 & \
        until grep "ready at" /tmp/log; do kill -0 $! || { cat /tmp/log; exit 1; }; sleep 1; done; \
        kill $!; wait $!; \
    done; \
    chmod -R a+rwX $NUMBA_CACHE_DIR

FROM base
COPY --from=build /opt /opt
RUN useradd --uid 1000 --home-dir /data pictrace && install -d -m 700 -o 1000 -g 1000 /data
USER 1000
# Off loopback a key is required. The first start writes one to /data/first-key.txt.
ENV HOME=/data PICTRACE_DATA=/data PICTRACE_HOST=0.0.0.0 PICTRACE_PORT=8000
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD no_proxy=127.0.0.1 python -c \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:$PICTRACE_PORT/readyz')"
ENTRYPOINT ["pictrace"]
CMD ["serve"]
