# Keelson's image: a static binary, Helm and CA roots. scripts/image builds one with no container engine.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo rustc --profile image --locked --bin keelson -- -C target-feature=+crt-static

FROM docker.io/library/rust:1.95-bookworm AS helm
ARG HELM_VERSION=v4.2.0
RUN archive=helm-$HELM_VERSION-linux-$(dpkg --print-architecture).tar.gz \
 && curl --fail --silent --show-error --remote-name-all https://get.helm.sh/$archive https://get.helm.sh/$archive.sha256sum \
 && sha256sum --check $archive.sha256sum \
 && tar --extract --file $archive --strip-components 1 --directory /opt

FROM scratch
COPY --from=helm /opt/helm /usr/local/bin/helm
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/image/keelson /keelson
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/keelson"]
