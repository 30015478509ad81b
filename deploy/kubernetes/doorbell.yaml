# Make the Secret "doorbell" and set the image first: see docs/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbell
  labels: {app.kubernetes.io/name: doorbell}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: doorbell}
  template:
    metadata:
      labels: {app.kubernetes.io/name: doorbell}
    spec:
      # Links to a Service named doorbell would be variables with the prefix of Doorbell's settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The delay below, and up to 28 s to drain.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: doorbell}
      containers:
        - name: doorbell
          image: registry.example.com/doorbell:VERSION
          args: [serve, --shutdown-delay=10s, "--metrics-listen=0.0.0.0:8471", --log-format=json]
          # Each key is named, so that a pod does not start on SQLite for want of one.
          env:
            - name: DOORBELL_DATABASE
              valueFrom: {secretKeyRef: {name: doorbell, key: database}}
            - name: DOORBELL_ENCRYPTION_KEY
              valueFrom: {secretKeyRef: {name: doorbell, key: encryption-key}}
            - name: DOORBELL_API_KEY
              valueFrom: {secretKeyRef: {name: doorbell, key: api-key}}
          ports:
            - {name: http, containerPort: 8470}
            - {name: metrics, containerPort: 8471}
          # A start may have to migrate.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # Not /readyz: a restart while the database is away would drop the outcomes that wait in memory.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # The memory limit also sets the budget for open requests.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: doorbell
  labels: {app.kubernetes.io/name: doorbell}
spec:
  selector: {app.kubernetes.io/name: doorbell}
  ports:
    - {name: http, port: 8470, targetPort: http}
---
# For Prometheus to find every pod by DNS, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: doorbell-metrics
  labels: {app.kubernetes.io/name: doorbell}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: doorbell}
  ports:
    - {name: metrics, port: 8471, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doorbell
  labels: {app.kubernetes.io/name: doorbell}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: doorbell}
