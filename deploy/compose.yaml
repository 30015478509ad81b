# The three secrets come from .env beside this file: see docs/deploying.md.
name: doorbell

services:
  doorbell:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      DOORBELL_DATABASE: postgres://doorbell@postgres/doorbell
      PGPASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
      DOORBELL_ENCRYPTION_KEY: ${DOORBELL_ENCRYPTION_KEY:?make one with openssl rand -base64 32}
      DOORBELL_API_KEY: ${DOORBELL_API_KEY:?make one with openssl rand -hex 24}
      DOORBELL_PUBLIC_URL: ${DOORBELL_PUBLIC_URL:-}
      DOORBELL_METRICS_LISTEN: 0.0.0.0:8471
    ports:
      - 127.0.0.1:8470:8470
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 35s # a stop takes up to 28 s
    ulimits:
      nofile: 65536
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: doorbell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, doorbell]
      interval: 2s
      retries: 30
    shm_size: 256mb
    restart: unless-stopped

volumes:
  postgres:
