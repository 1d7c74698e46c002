# Keelson's image: a static binary and CA roots. scripts/image builds one with no container engine.
FROM docker.io/library/rust:1.95-alpine AS build
RUN apk add --no-cache build-base ca-certificates
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin keelson

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/keelson /keelson
USER 65532:65532
ENTRYPOINT ["/keelson"]
