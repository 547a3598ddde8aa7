# From the repository's root: docker build -f deploy/Dockerfile -t remit .
FROM docker.io/library/rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p remit-cli

FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65530 remit \
    && useradd --uid 65530 --gid remit --create-home --home-dir /var/lib/remit remit
COPY --from=registry.k8s.io/kubectl:v1.34.3 /bin/kubectl /usr/local/bin/
COPY --from=build /source/target/release/remit /usr/local/bin/
USER 65530:65530
ENV REMIT_DATA=/var/lib/remit/data REMIT_LISTEN=0.0.0.0:7878
EXPOSE 7878
ENTRYPOINT ["remit"]
CMD ["serve"]
