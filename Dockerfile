# Both stages are the same Debian release, so the binary finds the libraries that it was linked against.
FROM rust:1.95-slim-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ make pkg-config libssl-dev libcurl4-openssl-dev zlib1g-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package kafka2mssql \
    && install --strip target/release/kafka2mssql /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4 libssl3 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin kafka2mssql
COPY --from=build /usr/local/bin/kafka2mssql /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Probes and scrapes come from outside the container, and could not reach its loopback.
ENV KAFKA2MSSQL_HTTP__LISTEN=0.0.0.0:9464
EXPOSE 9464
ENTRYPOINT ["kafka2mssql"]
CMD ["run", "--config", "/etc/kafka2mssql/config.toml"]
