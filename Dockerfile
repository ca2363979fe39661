# The `ratelimit` binary; see docs/binary.md.
ARG BUILDER=rust:1.95-bookworm
ARG RUNTIME=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package ratelimit-cli

FROM ${RUNTIME}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/ratelimit /usr/local/bin/ratelimit
# Only the ports that are published can be reached from outside the container's network.
ENV RATELIMIT_POLICY=/etc/ratelimit/limits.toml \
    RATELIMIT_LISTEN=0.0.0.0:3000 \
    RATELIMIT_ADMIN_LISTEN=0.0.0.0:3001
EXPOSE 3000 3001
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/ratelimit"]
CMD ["serve"]
