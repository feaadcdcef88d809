# One service on SQLite:
#
#   docker compose up --detach
#   docker compose exec server cat /data/first-key.txt
#
# For PostgreSQL, an object store and separate workers, first write these lines to .env, with
# passwords of your own. docs/cluster.md has more.
#
#   COMPOSE_PROFILES=cluster
#   CLUSTER_DATABASE_PASSWORD=
#   CLUSTER_FILES_PASSWORD=
name: pictrace

x-pictrace: &pictrace
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  depends_on:
    postgres: { condition: service_healthy, required: false }
    objects: { condition: service_healthy, required: false }

x-cluster: &cluster
  PICTRACE_DATABASE_URL: postgresql://pictrace@postgres/pictrace
  PICTRACE_FILES_URL: s3://pictrace/store
  PGPASSWORD: ${CLUSTER_DATABASE_PASSWORD:-}
  AWS_ENDPOINT_URL: http://objects:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: pictrace
  AWS_SECRET_ACCESS_KEY: ${CLUSTER_FILES_PASSWORD:-}

services:
  server:
    <<: *pictrace
    environment:
      <<: *cluster
      # Empty, which means SQLite, a folder and a worker of its own, until there is a password.
      PICTRACE_DATABASE_URL: ${CLUSTER_DATABASE_PASSWORD:+postgresql://pictrace@postgres/pictrace}
      PICTRACE_FILES_URL: ${CLUSTER_DATABASE_PASSWORD:+s3://pictrace/store}
      PICTRACE_WORKER: ${CLUSTER_DATABASE_PASSWORD:+false}
    # A key is required wherever it listens. LISTEN_ON=0.0.0.0 opens it to the network.
    ports: ["${LISTEN_ON:-127.0.0.1}:8000:8000"]
    volumes: [data:/data]

  worker:
    <<: *pictrace
    profiles: [cluster]
    command: [worker]
    environment: *cluster
    healthcheck: { disable: true }
    deploy: { replicas: 2 }

  postgres:
    profiles: [cluster]
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    shm_size: 256m
    environment:
      POSTGRES_USER: pictrace
      # The image refuses to make a database with an empty password.
      POSTGRES_PASSWORD: ${CLUSTER_DATABASE_PASSWORD:-}
    volumes: [database:/var/lib/postgresql]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pictrace]
      interval: 5s
      start_period: 1m

  objects:
    profiles: [cluster]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    environment:
      AWS_ACCESS_KEY_ID: pictrace
      AWS_SECRET_ACCESS_KEY: ${CLUSTER_FILES_PASSWORD:-}
    # Without a secret it would let anyone in. Its other parts never ask for one, so only S3
    # listens beyond the container.
    entrypoint:
      - sh
      - -c
      - >-
        : "$${AWS_SECRET_ACCESS_KEY:?set CLUSTER_FILES_PASSWORD in .env}";
        exec weed server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
        -master.volumeSizeLimitMB=1000 -volume.max=0 -volume.preStopSeconds=0
        -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    volumes: [objects:/data]
    # It is healthy once it has the bucket, and syncs what is written to it.
    healthcheck:
      test: >-
        echo 's3.bucket.list' | weed shell -master=127.0.0.1:9333 | grep -qw pictrace ||
        { printf '%s\n' 'fs.configure -locationPrefix=/buckets/ -fsync -apply'
        's3.bucket.create -name pictrace' | weed shell -master=127.0.0.1:9333; false; }
      interval: 10s
      start_period: 2m

volumes:
  data:
  database:
  objects:
