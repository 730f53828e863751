# Build from the repository's root: docker build -f deploy/Dockerfile -t castlist .
FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY models models
COPY streamer streamer
RUN python -m venv /opt/castlist && /opt/castlist/bin/pip install --no-cache-dir --only-binary :all: \
    --constraint constraints.txt --build-constraint constraints.txt '.[cluster]'

FROM python:3.14-slim-trixie
# Only SRT streams need the ffmpeg program: --build-arg SRT=yes
ARG SRT=no
RUN if [ "$SRT" = yes ]; then \
        apt-get update && apt-get install -y --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*; \
    fi \
    && useradd --uid 10001 --home-dir /data --no-create-home castlist \
    && install -d -o castlist -g castlist -m 700 /data
COPY --from=build /opt/castlist /opt/castlist

# All that is written, the library and the downloaded models included, goes to the volume.
ENV PATH=/opt/castlist/bin:$PATH
ENV HOME=/data
ENV CASTLIST_LIBRARY=/data/library
ENV CASTLIST_CACHE=/data/cache
ENV NUMBA_CACHE_DIR=/data/cache/numba
# The container's own network; what may reach it is decided where the port is published.
ENV CASTLIST_HTTP_HOST=0.0.0.0
ENV CASTLIST_HTTP_PORT=8750

USER 10001
VOLUME /data
EXPOSE 8750
HEALTHCHECK --start-period=5m --timeout=10s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', os.environ['CASTLIST_HTTP_PORT']); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["castlist"]
CMD ["run"]
