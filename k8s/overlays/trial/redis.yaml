apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: threadwire-redis
spec:
  serviceName: threadwire-redis
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: threadwire-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: threadwire-redis }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:8
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --maxmemory
            - 512mb
            - --maxmemory-policy
            - noeviction
          env:
            # redis-cli, in the probe, reads its password from this variable.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: threadwire, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          # Rewriting the append-only file can take as much memory again.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            exec: { command: [redis-cli, -e, ping] }
            periodSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: threadwire-redis
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: threadwire-redis }
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: threadwire-redis
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: threadwire-redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: threadwire }
      ports:
        - { port: redis }
