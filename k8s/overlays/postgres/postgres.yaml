apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: threadwire-postgres
spec:
  serviceName: threadwire-postgres
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: threadwire-postgres }
  template:
    metadata:
      labels: { app.kubernetes.io/name: threadwire-postgres }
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
        - name: postgres
          image: postgres:18
          env:
            # The image also makes a database of this name.
            - { name: POSTGRES_USER, value: threadwire }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: threadwire, key: POSTGRES_PASSWORD }
            # Postgres must own its folder, and the top of a volume is root's.
            - { name: PGDATA, value: /data/postgres }
          ports:
            - { name: postgres, containerPort: 5432 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          # While the image sets a new database up, it listens only on its Unix socket.
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=threadwire] }
            periodSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: threadwire-postgres
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: threadwire-postgres }
  ports:
    - { name: postgres, port: 5432, targetPort: postgres }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: threadwire-postgres
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: threadwire-postgres }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: threadwire }
      ports:
        - { port: postgres }
