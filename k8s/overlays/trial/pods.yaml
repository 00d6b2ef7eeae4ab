apiVersion: apps/v1
kind: Deployment
metadata:
  name: threadwire
spec:
  template:
    spec:
      containers:
        - name: threadwire
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: threadwire, key: REDIS_PASSWORD }
            - name: REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@threadwire-redis:6379
              valueFrom: null
            # 128 MiB for each user, so that no one fills a Redis of 512 MB.
            - { name: THREADWIRE_STORED_BYTES, value: "134217728" }
          # Small enough for a cluster on a laptop.
          resources:
            requests: { cpu: 250m, memory: 384Mi }
