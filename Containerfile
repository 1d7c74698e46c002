# Keelson's image: a static binary and CA roots. scripts/image builds one with no container engine.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo rustc --profile image --locked --bin keelson -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/image/keelson /keelson
USER 65532:65532
ENTRYPOINT ["/keelson"]
