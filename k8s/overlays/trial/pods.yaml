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
            # With these and the requests below, it fits a cluster on a laptop.
            - { name: THREADWIRE_ENGINES, value: "1" }
            - { name: NODE_OPTIONS, value: --max-old-space-size=700 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
