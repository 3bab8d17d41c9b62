ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/common.sh scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build package
COPY . .
RUN scripts/package /out

FROM ${BASE}
COPY --from=build /out/*.deb /tmp/
# The user has a fixed id, so that a folder of the host can be given to it.
RUN groupadd --system --gid 999 bloomery \
    && useradd --system --uid 999 --gid 999 --home-dir /data --shell /usr/sbin/nologin bloomery \
    && install -d -o bloomery -g bloomery /data \
    && apt-get update -qq \
    && apt-get install -qq --yes --no-install-recommends /tmp/*.deb redis-tools \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY conf/docker/bloomery-entrypoint conf/docker/bloomery-healthcheck /usr/local/bin/
COPY conf/docker/defaults.conf /usr/share/bloomery/image.conf
RUN for name in bloomery redis-server redis-stack-server valkey-server; do \
        ln -s bloomery-entrypoint /usr/local/bin/$name; \
    done \
    && ln -s /usr/local/bin/bloomery-entrypoint /entrypoint.sh

# There is no USER, because Redis Stack leaves its volume to root. The entry point hands the volume
# over and becomes user 999, so the server never runs as root.
WORKDIR /data
VOLUME /data
EXPOSE 6379
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["bloomery-healthcheck"]
ENTRYPOINT ["bloomery-entrypoint"]
