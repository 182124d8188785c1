# A Ray head and workers on one machine. No port is published: whoever reaches Ray's ports can run code.
#
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build --wait --scale worker=4
#   docker compose -f deploy/compose.yaml exec head gauntlet-farm storm --actors 8 --http URL
name: gauntlet-farm

x-node: &node
  image: gauntlet-farm
  pull_policy: never
  init: true
  shm_size: 512m
  ulimits:
    nofile: 65536
  environment:
    RAY_ADDRESS: head:6379
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # With no CPUs to offer, the head is left to the coordinator.
    command: ray start --block --head --port=6379 --num-cpus=0 --object-store-memory=200000000
    healthcheck:
      test: [CMD, ray, health-check]
      interval: 30s
      timeout: 15s
      start_period: 60s

  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2} --object-store-memory=200000000
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2
