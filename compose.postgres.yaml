# Adds a Postgres, which keeps every thread: docker compose -f compose.yaml -f compose.postgres.yaml up

x-pod: &pod
  environment:
    THREADWIRE_POSTGRES: postgres://threadwire:threadwire@postgres:5432/threadwire
  depends_on:
    postgres: { condition: service_healthy }

services:
  pod-a: *pod
  pod-b: *pod
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: threadwire
      POSTGRES_PASSWORD: threadwire
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      # While the image sets a new database up, it listens only on its Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=threadwire]
      interval: 2s

volumes:
  postgres:
