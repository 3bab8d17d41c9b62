# A primary, two replicas and three Sentinels, under the service name "bloomery":
#
#     docker compose -f conf/compose.yaml up --build
#
# Clients join the network bloomery_filters and ask a Sentinel (port 26379) for the primary.
# Every node writes its settings into its volume once, and rewrites them after a failover, so it
# keeps its latest role across restarts. Addresses are fixed because Sentinel remembers them.
name: bloomery

x-node: &node
  build: ..
  restart: unless-stopped
  stop_grace_period: 5m
  command:
    - sh
    - -c
    - |
      test -f bloomery.conf || cat > bloomery.conf <<END
      bind * -::*
      protected-mode private
      $${PRIMARY:+replicaof $$PRIMARY 6379}
      END
      exec bloomery bloomery.conf

x-replica: &replica
  <<: *node
  environment: {PRIMARY: 172.28.0.11}

x-sentinel: &sentinel
  image: redis:7.2
  restart: unless-stopped
  command:
    - sh
    - -c
    - |
      test -f sentinel.conf || cat > sentinel.conf <<END
      protected-mode no
      sentinel monitor bloomery 172.28.0.11 6379 2
      sentinel down-after-milliseconds bloomery 3000
      sentinel failover-timeout bloomery 15000
      END
      exec redis-sentinel sentinel.conf

services:
  node1:
    <<: *node
    volumes: [node1:/data]
    networks: {filters: {ipv4_address: 172.28.0.11}}
  node2:
    <<: *replica
    volumes: [node2:/data]
    networks: {filters: {ipv4_address: 172.28.0.12}}
  node3:
    <<: *replica
    volumes: [node3:/data]
    networks: {filters: {ipv4_address: 172.28.0.13}}
  sentinel1:
    <<: *sentinel
    volumes: [sentinel1:/data]
    networks: {filters: {ipv4_address: 172.28.0.21}}
  sentinel2:
    <<: *sentinel
    volumes: [sentinel2:/data]
    networks: {filters: {ipv4_address: 172.28.0.22}}
  sentinel3:
    <<: *sentinel
    volumes: [sentinel3:/data]
    networks: {filters: {ipv4_address: 172.28.0.23}}

networks:
  filters:
    ipam:
      config:
        - {subnet: 172.28.0.0/24, ip_range: 172.28.0.128/25}

volumes: {node1: {}, node2: {}, node3: {}, sentinel1: {}, sentinel2: {}, sentinel3: {}}
