FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/doorbell ./cmd/doorbell && mkdir /out/data

# This base has the root certificates, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/doorbell /usr/bin/doorbell
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV DOORBELL_DATA=/data DOORBELL_LISTEN=0.0.0.0:8470
VOLUME /data
EXPOSE 8470
ENTRYPOINT ["/usr/bin/doorbell"]
CMD ["serve"]
