apiVersion: apps/v1
kind: Deployment
metadata:
  name: threadwire
spec:
  # There is no `replicas`: the autoscaler owns it, and each apply would reset it.
  strategy:
    rollingUpdate: { maxSurge: 25%, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: threadwire, app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: threadwire, app.kubernetes.io/component: gateway }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8787", prometheus.io/path: /metrics }
    spec:
      # Kubernetes would otherwise set THREADWIRE_PORT to the Service's tcp:// address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The sleep of preStop, then THREADWIRE_DRAIN_MS, then time to close sockets.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: threadwire, app.kubernetes.io/component: gateway }
      containers:
        - name: threadwire
          image: threadwire:local
          ports:
            - { name: http, containerPort: 8787 }
          # Auth settings, and whatever keys the graphs need.
          envFrom:
            - secretRef: { name: threadwire }
          env:
            # Named here so that a pod cannot start without it.
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: { name: threadwire, key: REDIS_URL }
            - { name: THREADWIRE_HOST, value: 0.0.0.0 }
            - { name: THREADWIRE_PORT, value: "8787" }
            - { name: THREADWIRE_DRAIN_MS, value: "25000" }
            # Without a CPU limit, the default would go by the cores of the whole node.
            - { name: THREADWIRE_ENGINES, value: "2" }
            # The engines divide this heap between them. One that outgrows its share dies alone, whereas
            # passing the memory limit kills the whole container.
            - { name: NODE_OPTIONS, value: --max-old-space-size=1000 }
          # The autoscaler aims at 60% of this request. That must stay under one core, so that it also
          # notices a pod in which only the gateway's process is busy. A CPU limit would only add latency.
          resources:
            requests: { cpu: 1500m, memory: 2Gi }
            limits: { memory: 2Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # /healthz does not ask Redis: a restart would not mend Redis.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Proxies go on sending new connections for a moment after a pod is told to stop.
            preStop:
              sleep: { seconds: 10 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Compiled TypeScript is cached here.
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 256Mi }
