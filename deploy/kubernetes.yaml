# Three replicas of demo/**. Build deploy/Containerfile, push it, and put its
# name in "image". Clients connect to tcp/varve:7447. Anything in the cluster
# can reach it: add users or a NetworkPolicy before storing real data.
apiVersion: v1
kind: Service
metadata:
  name: varve
spec:
  selector: {app.kubernetes.io/name: varve}
  ports:
    - {name: zenoh, port: 7447}
    - {name: http, port: 8000}
---
# The names by which the replicas find each other, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: varve-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: varve}
  ports:
    - {name: zenoh, port: 7447}
---
# Two replicas are a majority.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: varve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: varve}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: varve
spec:
  replicas: 3
  serviceName: varve-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: varve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: varve}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /@varve/metrics
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: varve}
      containers:
        - name: varve
          image: varve:local
          # A node skips the endpoint that leads to itself.
          args:
            - serve
            - --store=demo/**
            - --listen=tcp/0.0.0.0:7447
            - --rest-http-port=0.0.0.0:8000
            - --no-multicast-scouting
            - --log-format=json
            - --connect=tcp/varve-0.varve-replicas:7447
            - --connect=tcp/varve-1.varve-replicas:7447
            - --connect=tcp/varve-2.varve-replicas:7447
          ports:
            - {name: zenoh, containerPort: 7447}
            - {name: http, containerPort: 8000}
          # A start that rebuilds an index may take minutes.
          startupProbe:
            httpGet: {path: /@varve/ready, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /@varve/ready, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /@varve/ready, port: http}
            periodSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/varve}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
