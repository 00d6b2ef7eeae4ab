# Two pods that share one Redis, at http://127.0.0.1:8787 and :8788. For trying out: there is no auth.

x-pod: &pod
  image: threadwire:local
  pull_policy: never
  environment:
    REDIS_URL: redis://redis:6379
    THREADWIRE_NO_AUTH: "true"
    THREADWIRE_CONSOLE: "true"
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  depends_on:
    redis: { condition: service_healthy }
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8787/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 5s
    start_period: 60s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 40s

services:
  pod-a:
    <<: *pod
    build: .
    ports: ["127.0.0.1:8787:8787"]
  pod-b:
    <<: *pod
    ports: ["127.0.0.1:8788:8787"]
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s

volumes:
  redis:
