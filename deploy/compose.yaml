# Three replicas of demo/**, published on this host's loopback only.
#   docker compose -f deploy/compose.yaml up --build
#   varve put demo/a 1 --acks 2
#   varve get 'demo/**' --complete 2 -e tcp/127.0.0.1:7448
name: varve

x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Containerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  healthcheck:
    test: [CMD, varve, status]
    interval: 10s
  # A node skips the endpoint that leads to itself.
  command:
    - serve
    - --store=demo/**
    - --listen=tcp/0.0.0.0:7447
    - --rest-http-port=0.0.0.0:8000
    - --no-multicast-scouting
    - --connect=tcp/a:7447
    - --connect=tcp/b:7447
    - --connect=tcp/c:7447

services:
  a:
    <<: *replica
    ports: ["127.0.0.1:7447:7447", "127.0.0.1:8000:8000"]
    volumes: ["a:/var/lib/varve"]
  b:
    <<: *replica
    ports: ["127.0.0.1:7448:7447", "127.0.0.1:8001:8000"]
    volumes: ["b:/var/lib/varve"]
  c:
    <<: *replica
    ports: ["127.0.0.1:7449:7447", "127.0.0.1:8002:8000"]
    volumes: ["c:/var/lib/varve"]

volumes:
  a:
  b:
  c:
